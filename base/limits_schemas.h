/* Limits on records. */
#pragma once

/* An id travels in the job's result, metric and dead letter, none of which may fail to fit. */
#define MR_MAX_ID_BYTES 4096
/* As compact JSON. An error result carries it, and must fit one Kafka record even where Avro doubles it. */
#define MR_MAX_METADATA_BYTES 262144
/* Keys at the top of metadata. Avro C's maps have no seeded hash, so their time can be quadratic. */
#define MR_MAX_METADATA_KEYS 4096
/* Lists and objects inside one another, in one field. Reading them recurses. */
#define MR_MAX_NESTING 64
/* Values in one field of a job, metadata apart. Each takes a few hundred bytes while it is read. */
#define MR_MAX_FIELD_VALUES 65536
