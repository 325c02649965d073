#!/usr/bin/env python3
"""Rewrites the prices that ship with the server, from the newest LiteLLM package on PyPI."""

import datetime
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import zipfile

TARGET = pathlib.Path(__file__).parent.parent / "crates/store/src/prices/shipped.json"
PROVIDERS = {"anthropic", "openai", "xai", "gemini"}
MODELS = re.compile(
    r"claude-(opus|sonnet|haiku|fable)-\d(-\d)?"
    r"|gpt-[5-9](\.\d)?(-(astra|sol|terra|luna|mini|nano|pro|codex|codex-mini|codex-max))?"
    r"|grok-\d\.\d"
    r"|gemini-(2\.5|[3-9](\.\d)?)-(pro|flash|flash-lite)(-preview)?"
)


def download():
    with tempfile.TemporaryDirectory() as directory:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--only-binary=:all:", "--dest", directory, "litellm"], check=True)
        (wheel,) = pathlib.Path(directory).iterdir()
        table = zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json")
        return wheel.name.split("-")[1], json.loads(table)


def rates(entry, tier=""):
    """Cached tokens without a price of their own cost what fresh input does."""
    write = "cache_creation_input_token_cost"
    keys = {
        "input": ["input_cost_per_token"],
        "cacheRead": ["cache_read_input_token_cost", "input_cost_per_token"],
        "cacheWrite": [write, "input_cost_per_token"],
        "cacheWriteHour": [f"{write}_above_1hr", f"{write}_above_12hr"],
        "output": ["output_cost_per_token"],
    }
    found = {}
    for name, candidates in keys.items():
        key = next((key + tier for key in candidates if key + tier in entry), None)
        if key:
            found[name] = round(entry[key] * 1e6, 6)
    return found


def price(entry):
    found = rates(entry)
    search = entry.get("search_context_cost_per_query", {}).get("search_context_size_medium")
    # The ledger counts queries, and older Gemini models charge for each prompt instead.
    per_query = entry.get("web_search_billing_unit") == "per_query"
    if search and (per_query or entry["litellm_provider"] != "gemini"):
        found["search"] = round(search * 1000, 6)
    for key in entry:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            found["longContext"] = {"above": int(tier[2]) * 1000, **rates(entry, tier[1])}
    return found


def regions(table, model, listed):
    """How many times the list price each of Bedrock's regional profiles costs."""
    profile = re.compile(
        rf"([a-z-]+)\.(anthropic|openai|xai)\.{re.escape(model)}(-\d{{8}})?(-v[\d:]+)?"
    )
    factors = {}
    for name, entry in sorted(table.items()):
        if match := profile.fullmatch(name):
            factors[match[1]] = round(rates(entry)["input"] / listed["input"], 4)
    return {region: factor for region, factor in factors.items() if factor != 1}


def main():
    version, table = download()
    lines = []
    for name, entry in table.items():
        model = name.split("/")[-1]
        if entry.get("litellm_provider") in PROVIDERS and MODELS.fullmatch(model):
            listed = price(entry)
            row = {"price": listed, "regions": regions(table, model, listed)}
            lines.append((model, f'"{model}": {json.dumps(row)}'))
    models = ",\n".join(line for _, line in sorted(dict(lines).items()))
    head = f'"source": "LiteLLM {version}", "date": "{datetime.date.today()}"'
    TARGET.write_text(f'{{{head}, "models": {{\n{models}\n}}}}\n')


main()
