// Fills binary search trees with pseudo-random keys, and walks them.
package main

import (
	"fmt"
	"os"
	"strconv"
)

type tree struct {
	left, right *tree
	key         uint32
}

func insert(root *tree, key uint32) *tree {
	if root == nil {
		return &tree{key: key}
	} else if key < root.key {
		root.left = insert(root.left, key)
	} else {
		root.right = insert(root.right, key)
	}
	return root
}

func fold(root *tree, sum uint32) uint32 {
	if root == nil {
		return sum
	}
	return fold(root.right, fold(root.left, sum)*31+root.key)
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	state, sum := uint32(1), uint32(0)
	for ; rounds > 0; rounds-- {
		var root *tree
		for i := 0; i < 10000; i++ {
			state = state*1664525 + 1013904223
			root = insert(root, state)
		}
		sum = fold(root, sum)
	}
	fmt.Println(sum)
}
