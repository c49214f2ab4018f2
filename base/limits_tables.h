#pragma once

/* ---- Files of jobs ---- */

/* A line, a row or an item of an array is held whole. It may have columns that its job leaves out. */
#define MR_MAX_ROW_BYTES (16 << 20)
/* Of a table. They may all become keys of a job's metadata. */
#define MR_MAX_COLUMNS 4096
/* Lines above a table's header, such as a title. Each is tried as the header. */
#define MR_MAX_TITLE_LINES 50
/* A block of an Avro file is held whole, packed and unpacked. Writers aim at 16 kB to 1 MB. */
#define MR_MAX_AVRO_BLOCK_BYTES (64 << 20)
/* The texts in one OpenAI request, whose results are held until the last has come. OpenAI's own limit. */
#define MR_MAX_OPENAI_INPUTS 2048
/* Rows that a run of `batch` had passed without a result when it was killed. They were in flight, so they are
 * far fewer. A run that resumes holds them in memory, and computes again whatever lies past this many. */
#define MR_MAX_RESUMED_GAP_ROWS (1 << 18)
