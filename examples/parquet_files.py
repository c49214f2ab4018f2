"""Label the reviews in a Parquet file, and write it again with three more columns. Memory is flat.

python examples/parquet_files.py reviews.parquet labelled.parquet -m HuggingFaceTB/SmolLM2-135M-Instruct
python examples/parquet_files.py reviews.parquet labelled.parquet --brokers localhost:9092
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import millrace

# A small model does best with choices that are worded as its reply would be.
LABELS = {"The sentiment is positive.": "positive", "The sentiment is negative.": "negative"}
JOB: millrace.RowOptions = {
    "prompt_template": "What is the sentiment of this review? {{ review }}",
    "choices": list(LABELS),
}
ADDED = pa.schema([("label", pa.string()), ("probability", pa.float64()), ("error", pa.string())])


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    """A null review is empty text, and is labelled like any other."""
    for batch in pq.ParquetFile(path).iter_batches(columns=["review"]):
        yield from batch.to_pylist()


def added_cells(result: millrace.Result) -> dict[str, Any]:
    if result["error"]:
        return {"error": result["error"]["message"]}
    return {"label": LABELS[str(result["text"])], "probability": max(result["scores"].values())}


def write(source: Path, results: Iterator[millrace.Result], target: Path) -> None:
    """Results come in the rows' order, so the file is read a second time beside them."""
    file = pq.ParquetFile(source)
    schema = pa.schema([*file.schema_arrow, *ADDED], file.schema_arrow.metadata)
    partial = target.with_name(f"{target.name}.partial")  # a run that fails leaves no file that looks whole
    with pq.ParquetWriter(partial, schema) as writer:
        for batch in file.iter_batches():
            added = pa.RecordBatch.from_pylist(list(map(added_cells, islice(results, len(batch)))), ADDED)
            writer.write_batch(pa.RecordBatch.from_arrays(batch.columns + added.columns, schema=schema))
    partial.replace(target)


def main() -> None:
    parser = argparse.ArgumentParser(description="Label the column `review` of a Parquet file.")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("-m", "--model", help="answer the rows here")
    where.add_argument("--brokers", help="send them to the workers")
    args = parser.parse_args()

    columns = pq.read_schema(args.input).names
    if "review" not in columns or set(columns) & set(ADDED.names):
        parser.error(f"the input needs a column `review`, and none of {ADDED.names}, but has {columns}")
    rows = read_rows(args.input)
    if args.model:
        with millrace.Model(args.model) as model:
            write(args.input, model.map(rows, **JOB), args.output)
    else:
        write(args.input, millrace.Fleet(args.brokers).submit(rows, **JOB).results(), args.output)


if __name__ == "__main__":
    main()
