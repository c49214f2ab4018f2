/* Reads a record of bare Avro into jansson values, by its writer's schema alone. Fields are then found by
 * name, and one that the writer lacks is absent, which gives it its default.
 *
 * Records and maps become objects, a union its branch, an enum its symbol, and bytes a string. The bytes may
 * be anyone's: time and memory stay linear in their size. Avro C cannot be used for that, since it believes
 * the lengths and counts that it reads. */
#pragma once

#include "schemas/avro_schema.h"
#include "schemas/reading.h"

/* An integer id is read as the string of its digits, and a deadline in milliseconds, whatever its unit. */
void mr_avro_read_record(mr_reading *reading, const mr_avro_schema *writer, mr_str body);

/* Records that follow one another, as in a container file. They share one allowance of values. */
typedef struct {
    mr_str rest;
    size_t values_left;
} mr_avro_records;

mr_avro_records mr_avro_records_of(mr_str bytes);

/* Reads the first of them, and moves past it. False if it is corrupt, so that the next cannot be found. */
bool mr_avro_read_next(mr_reading *reading, const mr_avro_schema *writer, mr_avro_records *records);
