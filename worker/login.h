/* A first trial of TLS and SASL settings. librdkafka treats a wrong password or certificate like an outage,
 * and tries again for ever: at the start, that is better said at once. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/error.h"

/* Refuses settings that contradict each other. Then it is true at once if they ask for neither TLS nor SASL,
 * and otherwise when a broker has let a client in. */
bool mr_login_check(const rd_kafka_conf_t *settings, bool uses_msk_iam, int timeout_ms, mr_error *err);
