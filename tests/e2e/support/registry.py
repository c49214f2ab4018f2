"""A stand-in for the Confluent Schema Registry: the part of its API that Confluent's own serializers use."""

import contextlib
import json
import threading
import uuid
from urllib.parse import unquote, urlsplit

from support import web


def failure(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class Registry:
    def __init__(self):
        self.schemas = []  # a schema's id is its place here, from 1
        self.subjects = {}  # the ids of each one's versions
        self.requests = []
        self.authorization = None  # the header that every request must have
        self.is_read_only = False
        self.outage = None  # the reply to everything
        self.awake = threading.Event()  # requests hang while this is clear
        self.awake.set()
        self.address = ""

    def add(self, subject, body):
        """Registers a schema as the API would, and returns its id."""
        schema = self._schema(body)
        if schema not in self.schemas:
            self.schemas.append(schema)
        number = self.schemas.index(schema) + 1
        if number not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(number)
        return number

    @staticmethod
    def _schema(body):
        kind = body.get("schemaType") or "AVRO"
        text = body["schema"] if kind == "PROTOBUF" else json.dumps(json.loads(body["schema"]))
        optional = {"schemaType": kind != "AVRO" and kind, "references": body.get("references")}
        return {"schema": text} | {name: value for name, value in optional.items() if value}

    def _describe(self, number):
        return self.schemas[number - 1] | {"id": number, "guid": str(uuid.UUID(int=number * 0xABCDEF12345))}

    def _version(self, subject, number):
        return 200, self._describe(number) | {
            "subject": subject,
            "version": self.subjects[subject].index(number) + 1,
        }

    def answer(self, request):
        self.requests.append(request)
        self.awake.wait()
        if self.outage:
            return self.outage
        if request.headers["Authorization"] != self.authorization:
            return failure(401, "Unauthorized")
        numbers = range(1, len(self.schemas) + 1)
        match request.method, [unquote(part) for part in urlsplit(request.path).path.split("/")[1:]]:
            case "GET", ["schemas", "ids" | "guids" as kind, key]:
                found = [each for each in map(self._describe, numbers) if str(each[kind[:-1]]) == key]
                return (200, found[0]) if found else failure(40403, "Schema not found")
            case "POST", ["subjects", subject, "versions"]:
                if self.is_read_only:
                    return failure(40301, f"User is denied operation Write on Subject: {subject}")
                return self._version(subject, self.add(subject, json.loads(request.body)))
            case _, ["subjects", subject, *_] if subject not in self.subjects:
                return failure(40401, f"Subject '{subject}' not found.")
            case "POST", ["subjects", subject]:
                wanted = self._schema(json.loads(request.body))
                found = [each for each in self.subjects[subject] if self.schemas[each - 1] == wanted]
                return self._version(subject, found[0]) if found else failure(40403, "Schema not found")
            case "GET", ["subjects", subject, "versions", version]:
                found = self.subjects[subject][-1 if version == "latest" else int(version) - 1 :]
                return self._version(subject, found[0]) if found else failure(40402, "Version not found.")
        return failure(404, "HTTP 404 Not Found")


@contextlib.contextmanager
def running(tls=None):
    registry = Registry()
    with web.serving(registry.answer, tls) as registry.address:
        try:
            yield registry
        finally:
            registry.awake.set()
