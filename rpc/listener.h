#pragma once

#include "rpc/address.h"

/* Returns a listening socket, or -1, and leaves in `address` the one that it got. Unless `may_be_public`, it
 * refuses an address that another machine could reach. */
int mr_listen(mr_address *address, bool may_be_public, mr_error *err);
