"""A loopback stand-in for IBM's service, which the unmodified client talks to.

It follows the published REST API: time limits and code 1305, the instance's allowance and 409, 204 for a missing
result, an optional `count`, the lifetime of a batch, retired backends, and each device's own repetition delay.
It shows what the client and the queue do about faults. It says nothing about how often IBM has them.
"""

import base64
import json
import math
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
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


class Clock:
    """The real time, and all that has been slept."""

    def __init__(self):
        self.slept = 0.0

    def time(self):
        return time.time() + self.slept

    def sleep(self, seconds):
        self.slept += seconds
        assert self.slept < 30 * 86400, "the command would never end"


@dataclass
class Job:
    id: str
    request: dict
    created: float
    clock: Clock
    status: str = "Queued"
    reason: str | None = None
    code: int | None = None
    seconds: float = 0
    finished: float | None = None
    result: str = ""
    counts: dict | None = None

    @property
    def name(self):
        return self.request["tags"][1].split("-")[2]

    @cached_property
    def program(self):
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
        return converter.decoder(converter.model.model_validate(self.request["params"]))[0]

    @property
    def executions(self):
        return self.program.shots * sum(item.size() for item in self.program.items)

    def end(self, status, reason=None, code=None, seconds=0):
        self.status, self.reason, self.code, self.seconds = status, reason, code, seconds
        self.finished = self.clock.time()

    def complete(self, seconds, shots=None, simulate=True):
        self.program.shots = shots or self.program.shots
        items = self._simulated() if simulate else self._zeros()
        sent = self.request["params"]["quantum_program"]
        tensors = [{name: CompressedTensorModel.from_numpy(bits) for name, bits in item.items()} for item in items]
        self.result = QuantumProgramResultModel(
            data=[{"results": results, "metadata": {}} for results in tensors],
            metadata={"chunk_timing": []},
            passthrough_data=sent["passthrough_data"],
            semantic_role=sent["semantic_role"],
        ).model_dump_json()
        labels = [data["point"] for data in self.program.passthrough_data["post_processor"]["circuits_metadata"]]
        self.counts = {label: _histogram(item) for label, item in zip(labels, items, strict=True)}
        self.end("Completed", seconds=seconds)

    def _simulated(self):
        for item in self.program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
        options = SimulatorOptions(seed_simulator=int(self.id.removeprefix("job")))
        return run_quantum_program(AerSimulator(max_parallel_threads=1), self.program, options)

    def _zeros(self):
        shapes = [(*item.shape, self.program.shots, item.circuit.num_clbits) for item in self.program.items]
        return [{"bits": np.zeros(shape, bool)} for shape in shapes]

    def record(self):
        return {
            "id": self.id,
            "backend": BACKEND,
            "program": {"id": "executor"},
            "tags": self.request["tags"],
            "session_id": self.request.get("session_id"),
            "created": datetime.fromtimestamp(self.created, UTC).isoformat(),
            "status": "Cancelled - Ran too long" if self.code == 1305 else self.status,
            "state": {"status": self.status, "reason": self.reason, "reason_code": self.code},
        }


def _histogram(item):
    bits = item["bits"] ^ item.get("measurement_flips.bits", False)
    values = bits.reshape(-1, bits.shape[-1]) @ (1 << np.arange(bits.shape[-1]))
    return {f"{value:0{bits.shape[-1]}b}": count for value, count in Counter(values.tolist()).items()}


@cache
def _device_file(fake, name):
    return json.loads(Path(fake.dirname, getattr(fake, name)).read_text()) | {"backend_name": BACKEND}


class StandIn:
    """A job runs at the first request that comes `queue_seconds` after it, in order, unless `paused`.

    `on_post` maps the number of a POST /jobs, from 1, to a function that answers in its place. That function
    gets `accept`, which makes the job and returns the usual reply. `on_request` may answer for any request.
    `on_run` sees each job before it runs, and may end it.
    """

    def __init__(self, clock):
        self.clock = clock
        self.device = FakeManilaV2
        self.repetition_delay = 250e-6
        self.retired = False
        self.simulate = True  # else every bit is 0
        self.overhead = 1.0  # seconds of each job
        self.slowdown = 1.0  # of the shots, over what the configuration suggests
        self.allowance = 100_000
        self.batch_lifetime = 600
        self.queue_seconds = 1.0
        self.paused = False
        self.lag = 0.0  # of the listing
        self.page = 100
        self.overcount = 0  # None leaves out the count
        self.accounting_lag = 0.0
        self.on_post = {}
        self.on_request = lambda method, path: None
        self.on_run = lambda job: None
        self.jobs = {}
        self.batches = {}
        self.posts = 0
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

    def overruns(self):
        return [job.name for job in self.jobs.values() if job.code == 1305]

    @property
    def spent(self):
        return sum(job.seconds for job in self.jobs.values())

    def run_queue(self):
        """The device takes one job after another, so each waits `queue_seconds` after the one before."""
        for job in self.jobs.values():
            if job.finished:
                continue
            free = max([job.created, *(other.finished for other in self.jobs.values() if other.seconds)])
            if self.paused or self.clock.time() < free + self.queue_seconds:
                return
            self.on_run(job)
            if not job.finished:
                self._run(job)

    def _run(self, job):
        batch = self.batches.get(job.request.get("session_id"), {"used": 0})
        cost = math.ceil(self.overhead + self.slowdown * job.executions * (self.repetition_delay + 100e-6))
        left = self.allowance - self.spent
        if batch["used"] >= self.batch_lifetime:
            batch["open"] = False
            job.end("Failed", "Session has been closed.", 1217)
        elif left < min(cost, job.request["cost"]):
            job.end("Cancelled", "The instance has reached its limit", seconds=left)
        elif cost > job.request["cost"]:
            job.end("Cancelled", "Ran too long", 1305, seconds=job.request["cost"])
        else:
            job.complete(cost, simulate=self.simulate)
        batch["used"] += job.seconds

    def answer(self, method, path, query, body):
        with self._lock:
            self.run_queue()
        reply = self.on_request(method, path)
        if reply is not None:
            return reply
        if (method, path) == ("POST", "/jobs"):
            with self._lock:
                self.posts += 1
                fault = self.on_post.get(self.posts, lambda accept: accept())
            return fault(lambda: self.accept(json.loads(body)))
        with self._lock:
            match = re.fullmatch(r"/jobs/(\w+)(/\w+)?", path)
            if match:
                return self._job(self.jobs[match[1]], match[2]) if match[1] in self.jobs else (404, {})
            if path == "/jobs":
                return self._listing(query)
            if path.startswith("/sessions"):
                return self._batch(method, path, body)
            return self._backend(path) if path.startswith("/backends") else self._account(path)

    def accept(self, request):
        with self._lock:
            if not self.batches.get(request.get("session_id"), {"open": True})["open"]:
                return 400, {"errors": [{"code": 1217, "message": "Session has been closed."}]}
            if self.spent >= self.allowance:
                return 409, {"errors": [{"message": "Usage exceeds instance limit"}]}
            job = Job(f"job{len(self.jobs) + 1}", request, self.clock.time(), self.clock)
            self.jobs[job.id] = job
            return 200, {"id": job.id, "backend": BACKEND}

    def _batch(self, method, path, body):
        if method == "PATCH":
            self.batches[path.removeprefix("/sessions/")]["open"] = False
            return 204, ""
        name = f"batch{len(self.batches) + 1}"
        self.batches[name] = json.loads(body) | {"open": True, "used": 0}
        return 200, {"id": name}

    def _listing(self, query):
        jobs = [job for job in self.jobs.values() if set(query["tags"]) <= set(job.request["tags"])]
        jobs = [job.record() for job in jobs if self.clock.time() >= job.created + self.lag]
        start = int(query.get("offset", [0])[0])
        size = min(self.page, int(query["limit"][0]))
        page = (jobs if query.get("sort") == ["ASC"] else jobs[::-1])[start : start + size]
        count = {} if self.overcount is None else {"count": len(jobs) + self.overcount}
        return 200, {"jobs": page, "offset": start, "limit": size} | count

    def _job(self, job, action):
        if action == "/cancel":
            if job.finished:
                return 409, {}
            job.end("Cancelled")
            return 204, ""
        if action == "/results":
            return (200, job.result) if job.result else (204, "")
        if action == "/metrics":
            settled = self.clock.time() >= job.finished + self.accounting_lag
            usage = {"status": "complete" if settled else "pending", "qpu_charge_time_seconds": job.seconds}
            finished = datetime.fromtimestamp(job.finished, UTC).isoformat()
            return 200, {"usage": usage, "timestamps": {"finished": finished}}
        return 200, job.record()

    def _backend(self, path):
        name = "ibm_other" if self.retired else BACKEND
        configuration = _device_file(self.device, "conf_filename")
        if path == "/backends":
            device = {"name": name, "status": {"name": "online"}, "qubits": configuration["n_qubits"]}
            return 200, {"devices": [device | {"queue_length": 0}]}
        if path == f"/backends/{name}/configuration":
            return 200, configuration | {"default_rep_delay": 1e6 * self.repetition_delay}
        if path == f"/backends/{name}/properties":
            return 200, _device_file(self.device, "props_filename")
        if path == f"/backends/{name}/status":
            return 200, {"state": True, "status": "active"}
        return 404, {}

    def _account(self, path):
        if path == "/identity/token":
            claims = {"iat": int(time.time()), "exp": int(time.time()) + 3600}
            parts = [json.dumps(part).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims, "unsigned")]
            return 200, {"access_token": b".".join(base64.urlsafe_b64encode(p).rstrip(b"=") for p in parts).decode()}
        if path == "/v3/resources/search":
            item = {"crn": INSTANCE, "name": "lab", "tags": [], "service_plan_unique_id": "plan"}
            return 200, {"items": [item | {"doc": {"extensions": {"quantum": True}}}]}
        if path == "/catalog/plan":
            return 200, {"overview_ui": {"en": {"display_name": "Open"}}, "metadata": {"pricing": {"type": "free"}}}
        if path == "/instances/usage":
            usage = {"usage_consumed_seconds": self.spent, "usage_limit_seconds": self.allowance}
            return 200, usage | {"usage_limit_reached": self.spent >= self.allowance}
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
