"""graph.py ROUNDS [fork]: builds a graph of objects, and then keeps walking and rewiring it.

With `fork` it prints how many seconds a fork() takes after each round.
"""
import os
import random
import sys
import time

random.seed(os.getrandom(8))
nodes = [{"name": f"node {i}", "visits": 0, "edges": []} for i in range(50000)]
for node in nodes:
    node["edges"].append(random.choice(nodes))
print("ready", flush=True)
for _ in range(int(sys.argv[1])):
    random.seed(os.getrandom(8))
    node = random.choice(nodes)
    for _ in range(200):
        node["visits"] += 1
        node["edges"] = node["edges"][-2:] + [random.choice(nodes)]
        node = node["edges"][0]
    if sys.argv[2:]:
        began = time.perf_counter()
        if os.fork() == 0:
            os._exit(0)
        print(time.perf_counter() - began)
        os.wait()
