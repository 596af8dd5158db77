"""A tiny Llama with random weights, and a loopback hub that serves files."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)


def byte_alphabet():
    """Byte-level BPE's printable stand-in for each byte."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    spare = iter(range(256, 512))
    return [chr(byte if byte in plain else next(spare)) for byte in range(256)]


def save_tensors(path, tensors):
    """Write safetensors in bfloat16, as the hub's models are."""
    header, data = {}, b""
    for name, values in tensors.items():
        raw = (values.view("u4") >> 16).astype("<u2").tobytes()
        span = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": span}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def tiny(tmp_path):
    """One layer, 4 heads of 16 over 2 key heads. Token N is byte N; then three more."""
    folder, random = tmp_path / "tiny", np.random.default_rng(0)
    folder.mkdir()
    shapes = {
        "embed_tokens": (260, 64),
        "norm": (64,),
        "layers.0.input_layernorm": (64,),
        "layers.0.post_attention_layernorm": (64,),
        "layers.0.self_attn.q_proj": (64, 64),
        "layers.0.self_attn.k_proj": (32, 64),
        "layers.0.self_attn.v_proj": (32, 64),
        "layers.0.self_attn.o_proj": (64, 64),
        "layers.0.mlp.gate_proj": (96, 64),
        "layers.0.mlp.up_proj": (96, 64),
        "layers.0.mlp.down_proj": (64, 96),
    }
    weights = {  # multiples of 1/128, which bfloat16 holds exactly
        name: (random.integers(-32, 33, shape) / 128 + (len(shape) == 1)).astype("f4")
        for name, shape in shapes.items()
    }
    save_tensors(folder / "model.safetensors", {f"model.{k}.weight": v for k, v in weights.items()})
    vocabulary = [*byte_alphabet(), "<|im_start|>", "<|im_end|>", "ab"]
    files = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": 260,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 1,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 4096,
            "rms_norm_eps": 1e-5,
            "rope_theta": 500.0,
            "bos_token_id": 256,
            "eos_token_id": 257,
        },
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "added_tokens": [
                {"id": number, "content": vocabulary[number], "special": True}
                for number in (256, 257)
            ],
            "model": {"vocab": {text: n for n, text in enumerate(vocabulary)}, "merges": ["a b"]},
        },
        "tokenizer_config.json": {"chat_template": CHATML},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))

    def change(name, **values):
        (folder / name).write_text(json.dumps(files[name] | values))

    return SimpleNamespace(folder=folder, weights=weights, change=change)


@pytest.fixture
def hub():
    """Serves `repositories[NAME][FILE]`, refuses other names, and lists the `downloads`."""
    repositories, downloads = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = unquote(urlsplit(self.path).path).removeprefix("/api/models").split("/", 5)
            files = repositories.get("/".join(parts[1:3]))
            if files is None:
                body = b""
            elif parts[3] == "tree":
                rows = [
                    {"type": "file", "path": name, "size": len(data), "oid": "0"}
                    for name, data in files.items()
                ]
                body = json.dumps(rows).encode()
            else:
                body = files[parts[5]]
                downloads.extend([parts[5]] * (self.command == "GET"))
            self.send_response(403 if files is None else 200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", "1" * 40)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, repositories=repositories, downloads=downloads)
        server.shutdown()
