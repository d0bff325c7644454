"""Runs real clients at once, each under a User-Agent of its own, and prints what each truly did.

Usage: conduct.py URL

Each line is: name, retries, retries that came before Retry-After. A name is
LIBRARY-HABIT-BODIES-THREADS, where calls have bodies of their `own` or all the `same`.
"""

import itertools
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import openai
import requests

ATTEMPTS = 4


class Timings(threading.local):
    """Each thread's calls are in turn, so a request after its refusal is that call's retry."""

    due = None

    def __init__(self, retries):
        self.retries = retries

    def sending(self, *_):
        if self.due is not None:
            self.retries.append(time.monotonic() < self.due)

    def answered(self, reply):
        self.due = time.monotonic() + float(reply.headers.get("retry-after", 0))


def openai_call(url, name, timings):
    hooks = {"request": [timings.sending], "response": [timings.answered]}
    completions = openai.OpenAI(
        base_url=url,
        api_key="none",
        default_headers={"User-Agent": name, "X-Client": name},
        http_client=openai.DefaultHttpxClient(event_hooks=hooks),
    ).chat.completions

    def call(text):
        with suppress(openai.APIStatusError):
            completions.create(model="any", messages=[{"role": "user", "content": text}])

    return call


def plain_call(post, habit, url, name, timings):
    def call(text):
        for attempt in range(1 if habit == "once" else ATTEMPTS):
            if attempt and habit == "polite":
                time.sleep(max(0, timings.due - time.monotonic()) + random.uniform(0, 0.3))
            elif attempt:
                time.sleep(random.uniform(0.5, 1) * 0.05 * 2**attempt)
            timings.sending()
            reply = post(url, json=text, headers={"User-Agent": name, "X-Client": name})
            timings.answered(reply)
            if reply.status_code == 200:
                return

    return call


def prepare(url, library, habit, bodies, threads):
    name, retries = f"{library}-{habit}-{bodies}-{threads}", []
    timings = Timings(retries)
    if library == "openai":
        call = openai_call(url, name, timings)
    else:
        post = httpx.Client(verify=False).post if library == "httpx" else requests.post
        call = plain_call(post, habit, url, name, timings)

    def one(number):
        timings.due = None
        call(str(number) if bodies == "own" else "same")

    def run():
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(one, range(max(threads, 3))))
        return f"{name} {len(retries)} {sum(retries)}"

    return run


def main(url):
    plain = itertools.product(["httpx", "requests"], ["once", "polite", "hasty"])
    kinds = itertools.product([("openai", "polite"), *plain], ["own", "same"], [1, 16])
    runs = [prepare(url, *kind, bodies, threads) for kind, bodies, threads in kinds]
    with ThreadPoolExecutor(len(runs)) as pool:
        print("\n".join(pool.map(lambda run: run(), runs)))


if __name__ == "__main__":
    main(sys.argv[1])
