"""Makes calls with a real client's default retry policy, each under a name of its own.

Usage: calls.py openai|urllib3 URL COUNT
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

# Calls start apart, so that threads do not delay each other and pass for jitter.
STAGGER_S = 0.13


def openai_call(url: str, name: str) -> Callable[[], None]:
    import openai

    client = openai.OpenAI(base_url=url, api_key="none", default_headers={"X-Client": name})
    models = client.models

    def call() -> None:
        with suppress(openai.APIStatusError):
            models.list()

    return call


def urllib3_call(url: str, name: str) -> Callable[[], None]:
    import urllib3

    url, headers = f"{url}?call={name}", {"X-Client": name}
    request = partial(urllib3.PoolManager().request, "GET", url, headers=headers)

    def call() -> None:
        with suppress(urllib3.exceptions.MaxRetryError):
            request()

    return call


def main(client: str, url: str, count: int) -> None:
    prepare = {"openai": openai_call, "urllib3": urllib3_call}[client]
    calls = [prepare(url, str(number)) for number in range(count)]
    with ThreadPoolExecutor(count) as pool:
        futures = []
        for call in calls:
            futures.append(pool.submit(call))
            time.sleep(STAGGER_S)
        for future in futures:
            future.result()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
