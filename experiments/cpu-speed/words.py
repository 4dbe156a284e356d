"""words.py COUNT: makes up words, counts them in a dictionary, and prints the commonest."""
import sys


def words(count):
    state = 1
    for _ in range(count):
        state = (state * 1103515245 + 12345) % 2**31
        yield f"{state >> 15:x}"[::-1].title()


counts = {}
for word in words(int(sys.argv[1])):
    counts[word] = counts.get(word, 0) + 1
print(len(counts), sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:5])
