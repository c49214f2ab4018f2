"""Serve a GGUF file with OpenVINO GenAI's continuous batching, as a peer for `bench/run --peer`.

It has only what the benchmark asks for: greedy completions at /v1/completions, on loopback. It needs
the openvino-genai package.
"""

import argparse
import http.server
import importlib
import json
import queue
import threading
from concurrent.futures import Future
from typing import Any

genai: Any = importlib.import_module("openvino_genai")

Request = tuple[dict[str, Any], Future[dict[str, int]]]
waiting: queue.Queue[Request] = queue.Queue()


class Completions(http.server.BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        usage: Future[dict[str, int]] = Future()
        waiting.put((json.loads(self.rfile.read(int(self.headers["Content-Length"]))), usage))
        body = json.dumps({"usage": usage.result()}).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


def answer_for_ever(pipeline: Any) -> None:
    tokenizer = pipeline.get_tokenizer()
    running: list[tuple[Any, int, Future[dict[str, int]]]] = []
    number = 0
    while True:
        while not running or not waiting.empty():
            job, usage = waiting.get()
            ids = tokenizer.encode(job["prompt"], add_special_tokens=False).input_ids
            config = genai.GenerationConfig(max_new_tokens=job["max_tokens"], ignore_eos=job["ignore_eos"])
            number += 1
            running.append((pipeline.add_request(number, ids, config), ids.shape[1], usage))
        pipeline.step()
        for handle, n_prompt, usage in running:
            if handle.get_status() != genai.GenerationStatus.RUNNING:
                n_generated = len(handle.read_all()[0].generated_ids)
                usage.set_result({"prompt_tokens": n_prompt, "completion_tokens": n_generated})
        running = [entry for entry in running if not entry[2].done()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--batch-size", type=int, default=512, help="tokens in one step")
    args = parser.parse_args()
    scheduler = genai.SchedulerConfig()
    scheduler.max_num_batched_tokens = args.batch_size
    scheduler.enable_prefix_caching = True
    scheduler.cache_size = 2  # GB
    pipeline = genai.ContinuousBatchingPipeline(args.model, scheduler, "CPU")
    threading.Thread(target=Server(("127.0.0.1", args.port), Completions).serve_forever, daemon=True).start()
    print(f"listening at http://127.0.0.1:{args.port}/v1", flush=True)
    answer_for_ever(pipeline)


if __name__ == "__main__":
    main()
