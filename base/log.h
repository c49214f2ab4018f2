/* The log: one line an event, on standard error. Control characters are escaped, so users' text can
 * neither forge a line nor drive a terminal. Any thread may log. */
#pragma once

#include "base/error.h"

typedef enum { MR_LOG_DEBUG, MR_LOG_INFO, MR_LOG_WARNING, MR_LOG_ERROR } mr_log_level;

/* Drops lines below `level`. The default is MR_LOG_INFO. */
void mr_log_set_level(mr_log_level level);

/* Sends each message to `sink` in place of standard error, with no time, level or line end. */
typedef void mr_log_sink(mr_log_level level, const char *message);
void mr_log_redirect(mr_log_sink *sink);
bool mr_log_is_redirected(void);

MR_PRINTF(2) void mr_log(mr_log_level level, const char *format, ...);
