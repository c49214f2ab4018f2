/* Limits on schemas and on the services that a Kafka client asks. */
#pragma once

/* An Avro schema's text, with those that it refers to. It is held in memory, parsed. */
#define MR_MAX_SCHEMA_BYTES (1 << 20)
/* The full name of a type, and a name or symbol in it, which each value of that type may repeat. */
#define MR_MAX_AVRO_NAME_BYTES 512
/* The other schemas that one refers to, at any depth. Each takes a request to the registry. */
#define MR_MAX_SCHEMA_REFERENCES 64
/* Schemas from the registry that stay in memory. One that was dropped is fetched again. */
#define MR_MAX_CACHED_SCHEMAS 64
/* Avro's nulls and records take no bytes, so a record's values are counted: this many for each of its bytes,
 * on top of MR_MAX_FIELD_VALUES. */
#define MR_MAX_AVRO_VALUES_PER_BYTE 8
/* One request to the registry, or for credentials, from start to end. It is then tried again. */
#define MR_MAX_SERVICE_REQUEST_S 30
/* A web-identity token, or a reply that holds AWS credentials. Real ones have a few kB. */
#define MR_MAX_CREDENTIALS_BYTES 65536
/* Short-lived secrets, such as tokens, that are kept to be blotted out of messages. The oldest go first. */
#define MR_MAX_PASSING_SECRETS 64
