"""Label a table of reviews from Spark: write its rows to the jobs topic, and join the results back.

docs/spark.md says how to run it, and why it is built this way.
"""

import argparse
import json
import time
from pathlib import Path

from fastavro.schema import fingerprint, to_parsing_canonical_form
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.avro.functions import from_avro

QUESTION = "What is the sentiment of this review? "
# A small model does best with choices that are worded as its reply would be.
LABELS = {"The sentiment is positive.": "positive", "The sentiment is negative.": "negative"}

# The fields of a result that are kept.
ANSWER = "struct<text: string, scores: map<string, double>, error: struct<code: string, message: string>>"


def job_for(review: Column) -> Column:
    """A job as JSON. A null review leaves the message with no content, so that its row gets an error."""
    message = F.struct(F.lit("user").alias("role"), F.concat(F.lit(QUESTION), review).alias("content"))
    choices = F.array(*map(F.lit, LABELS))
    return F.to_json(F.struct(F.array(message).alias("messages"), choices.alias("choices")))


def answer_in(value: Column, avsc: str) -> Column:
    """Workers write Avro, with 10 bytes before it that name the schema, or JSON under `--format json`."""
    schema_hash = fingerprint(to_parsing_canonical_form(json.loads(avsc)), "CRC-64-AVRO")
    header = b"\xc3\x01" + bytes.fromhex(schema_hash)
    result = from_avro(F.substr(value, F.lit(len(header) + 1)), avsc)
    return (
        F.when(
            F.substring(value, 1, len(header)) == header,
            F.struct(result.text, result.scores, result.error).cast(ANSWER),
        )
        .when(F.substring(value, 1, 1) == b"{", F.from_json(value.cast("string"), ANSWER))
        .otherwise(
            F.raise_error("a result has another schema: give --result-schema the workers' result.avsc")
        )
    )


def send(jobs: DataFrame, args: argparse.Namespace) -> None:
    """Spark's sink has no transactions: a task that is retried sends its jobs again."""
    sink = jobs.write.format("kafka").option("kafka.bootstrap.servers", args.brokers)
    sink.option("topic", f"{args.topic_prefix}.jobs").save()


def collect(spark: SparkSession, args: argparse.Namespace) -> DataFrame:
    """Adds the results that are new since the last call to the staging folder, and returns all of them.

    The first call only marks where the topic ends, so it must come before any job is sent.
    """
    records = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", args.brokers)
        .option("kafka.isolation.level", "read_committed")  # or the results of aborted transactions count
        .option("subscribe", f"{args.topic_prefix}.results")
        .option("startingOffsets", "latest")
        .load()
    )
    key = F.col("key").cast("string")
    answers = records.where(key.startswith(f"{args.name}/")).select(
        key.alias("key"), answer_in(F.col("value"), args.result_schema.read_text()).alias("answer")
    )
    staging = f"{args.staging}/{args.name}"
    sink = answers.writeStream.format("parquet").option("checkpointLocation", f"{staging}/checkpoint")
    sink.trigger(availableNow=True).start(f"{staging}/answers").awaitTermination()
    return spark.read.schema(answers.schema).parquet(f"{staging}/answers")


def answer_all(spark: SparkSession, jobs: DataFrame, args: argparse.Namespace) -> DataFrame:
    """One answer for each key of `jobs`. Run again, it sends only those that have none."""
    start = time.monotonic()
    answers = collect(spark, args)
    send(jobs.join(answers, "key", "left_anti"), args)
    while pending := jobs.join(answers, "key", "left_anti").count():
        waited = time.monotonic() - start
        if waited > args.timeout:
            raise SystemExit(
                f"{pending} jobs have no result after {waited:.0f} s: is `millrace work` running?"
            )
        print(f"waiting for {pending} jobs", flush=True)
        time.sleep(min(max(2, waited / 10), 300))
        answers = collect(spark, args)
    # A job that was sent twice has equal answers. One that was redriven has an error and then an answer.
    return answers.groupBy("key").agg(F.max_by("answer", F.col("answer.error").isNull()).alias("answer"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Label the column `review` of a Parquet table.")
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--brokers", required=True)
    parser.add_argument("--topic-prefix", default="millrace")
    parser.add_argument("--name", required=True, help="of this run; under the same one, it goes on")
    parser.add_argument("--staging", required=True, help="a folder that all executors reach")
    parser.add_argument("--timeout", type=float, default=86400, help="in seconds (default: a day)")
    parser.add_argument(
        "--result-schema", type=Path, default=Path(__file__).parent / "../schemas/result.avsc"
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    spark = SparkSession.builder.appName(f"millrace {args.name}").getOrCreate()
    table = spark.read.parquet(args.input)
    if taken := {"label", "probability", "error"} & {column.lower() for column in table.columns}:
        raise SystemExit(f"the table already has the columns {sorted(taken)}: rename them")

    # A result keeps its job's Kafka key. Made from the job itself, it needs no id column, equal rows are
    # computed once, and a row that has changed never gets an old answer.
    job = job_for(table["review"])
    key = F.concat(F.lit(f"{args.name}/"), F.sha2(job, 256))
    jobs = table.select(key.alias("key"), job.alias("value")).dropDuplicates(["key"]).persist()
    answers = answer_all(spark, jobs, args)

    answer = answers["answer"]
    label_of = F.create_map(*(F.lit(text) for pair in LABELS.items() for text in pair))
    labelled = table.join(answers, key == answers["key"]).select(
        table["*"],
        label_of[answer.text].alias("label"),
        F.array_max(F.map_values(answer.scores)).alias("probability"),
        answer.error.alias("error"),
    )
    labelled.write.mode("overwrite").parquet(args.output)


if __name__ == "__main__":
    main()
