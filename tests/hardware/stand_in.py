"""A loopback stand-in for IBM's service, which the unmodified client talks to.

It shows what the client and the queue do about faults. It says nothing about which faults IBM has.
"""

import base64
import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import QuantumProgramResultModel
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

BACKEND = "ibm_standin"
INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/account:instance::"
TOKEN = "stand-in-token-0123456789"
DROP = object()  # a reply that closes the connection without a word


@dataclass
class Job:
    id: str
    request: dict
    created: float = field(default_factory=time.time)
    status: str = "Queued"
    reason: str | None = None
    seconds: float = 0
    finished: float | None = None
    result: str = ""
    counts: dict | None = None

    def program(self):
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
        return converter.decoder(converter.model.model_validate(self.request["params"]))[0]

    def end(self, status, reason=None):
        self.status, self.reason, self.finished = status, reason, time.time()

    def run(self, seconds, shots=None):
        program = self.program()
        program.shots = shots or program.shots
        for item in program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
        options = SimulatorOptions(seed_simulator=int(self.id.removeprefix("job")))
        items = run_quantum_program(AerSimulator(max_parallel_threads=1), program, options)
        sent = self.request["params"]["quantum_program"]
        tensors = [{name: CompressedTensorModel.from_numpy(bits) for name, bits in item.items()} for item in items]
        self.result = QuantumProgramResultModel(
            data=[{"results": results, "metadata": {}} for results in tensors],
            metadata={"chunk_timing": []},
            passthrough_data=sent["passthrough_data"],
            semantic_role=sent["semantic_role"],
        ).model_dump_json()
        labels = [data["point"] for data in program.passthrough_data["post_processor"]["circuits_metadata"]]
        self.counts = {label: _histogram(item) for label, item in zip(labels, items, strict=True)}
        self.seconds = seconds
        self.end("Completed")

    def record(self):
        return {
            "id": self.id,
            "backend": BACKEND,
            "program": {"id": "executor"},
            "tags": self.request["tags"],
            "session_id": self.request.get("session_id"),
            "created": datetime.fromtimestamp(self.created, UTC).isoformat(),
            "state": {"status": self.status, "reason": self.reason},
        }


def _histogram(item):
    bits = item["bits"] ^ item.get("measurement_flips.bits", False)
    return Counter("".join(str(int(bit)) for bit in shot[::-1]) for shot in bits.reshape(-1, bits.shape[-1]))


class StandIn:
    """Jobs run when they are first asked about, unless `paused`.

    `on_post` maps the number of a POST /jobs, from 1, to a function that answers in its place. That function
    gets `accept`, which makes the job and returns the usual reply. `on_request` may answer for any request.
    """

    def __init__(self):
        self.jobs, self.batches, self.on_post = {}, {}, {}
        self.on_request = lambda method, path: None
        self.posts, self.paused, self.seconds_a_job = 0, False, 2
        self.lag, self.page, self.overcount, self.accounting = 0.0, 100, 0, "complete"
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def environment(self):
        """The client keeps a URL with "experimental" in it; any other gets a "quantum." host in front."""
        return {
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_URL": f"{self.url}/experimental",
            "IAM_URL": self.url,
            "GLOBAL_SEARCH_URL": self.url,
            "GLOBAL_CATALOG_URL": f"{self.url}/catalog",
        }

    def completed(self):
        return [job for job in self.jobs.values() if job.status == "Completed"]

    def answer(self, method, path, query, body):
        if (reply := self.on_request(method, path)) is not None:
            return reply
        if (method, path) == ("POST", "/jobs"):
            with self._lock:
                self.posts += 1
                fault = self.on_post.get(self.posts, lambda accept: accept())
            return fault(lambda: self._accept(json.loads(body)))
        with self._lock:
            if match := re.fullmatch(r"/jobs/(\w+)(/\w+)?", path):
                return self._job(self.jobs[match[1]], match[2]) if match[1] in self.jobs else (404, {})
            if path == "/jobs":
                return self._listing(query)
            if path == "/sessions":
                self.batches[name := f"batch{len(self.batches) + 1}"] = json.loads(body) | {"open": True}
                return 200, {"id": name}
            if path.startswith("/sessions/") and method == "PATCH":
                self.batches[path.removeprefix("/sessions/")]["open"] = False
                return 204, ""
        return _account(path)

    def _accept(self, request):
        with self._lock:
            if not self.batches[request["session_id"]]["open"]:
                return 400, {"errors": [{"message": "Session has been closed"}]}
            job = Job(f"job{len(self.jobs) + 1}", request)
            self.jobs[job.id] = job
            return 200, {"id": job.id, "backend": BACKEND}

    def _listing(self, query):
        jobs = [job for job in self.jobs.values() if set(query["tags"]) <= set(job.request["tags"])]
        jobs = [job.record() for job in jobs if time.time() >= job.created + self.lag]
        start, size = int(query.get("offset", [0])[0]), min(self.page, int(query["limit"][0]))
        page = (jobs if query.get("sort") == ["ASC"] else jobs[::-1])[start : start + size]
        return 200, {"jobs": page, "count": len(jobs) + self.overcount}

    def _job(self, job, action):
        if action == "/cancel":
            if job.finished:
                return 409, {}
            job.end("Cancelled")
            return 204, ""
        if action == "/results":
            return 200, job.result
        if action == "/metrics":
            usage = {"status": self.accounting, "qpu_charge_time_seconds": job.seconds}
            finished = datetime.fromtimestamp(job.finished, UTC).isoformat()
            return 200, {"usage": usage, "timestamps": {"finished": finished}}
        if job.status == "Queued" and not self.paused:
            job.run(self.seconds_a_job)
        return 200, job.record()


def _account(path):
    if path == "/identity/token":
        claims = {"iat": int(time.time()), "exp": int(time.time()) + 3600}
        parts = [json.dumps(part).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims, "unsigned")]
        return 200, {"access_token": b".".join(base64.urlsafe_b64encode(p).rstrip(b"=") for p in parts).decode()}
    if path == "/v3/resources/search":
        item = {"crn": INSTANCE, "name": "lab", "tags": [], "service_plan_unique_id": "plan"}
        return 200, {"items": [item | {"doc": {"extensions": {"quantum": True}}}]}
    if path == "/catalog/plan":
        return 200, {
            "overview_ui": {"en": {"display_name": "Open"}},
            "metadata": {"pricing": {"type": "free"}},
        }
    if path == "/backends":
        return 200, {"devices": [{"name": BACKEND, "status": {"name": "online"}, "qubits": 5, "queue_length": 0}]}
    for name, file in (
        ("configuration", FakeManilaV2.conf_filename),
        ("properties", FakeManilaV2.props_filename),
    ):
        if path == f"/backends/{BACKEND}/{name}":
            return 200, json.loads(Path(FakeManilaV2.dirname, file).read_text()) | {"backend_name": BACKEND}
    if path == f"/backends/{BACKEND}/status":
        return 200, {"state": True, "status": "active"}
    if path == "/instances/usage":
        return 200, {"usage_consumed_seconds": 0, "usage_limit_seconds": 600, "usage_limit_reached": False}
    return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = url.path.removeprefix("/experimental")
        reply = self.server.stand_in.answer(self.command, path, parse_qs(url.query), body)
        if reply is DROP:
            return
        status, content = reply
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *arguments):
        pass
