// Prints the keys of a map, in order if it is given an argument.
package main

import (
	"fmt"
	"os"
	"sort"
)

func main() {
	counts := map[int]int{}
	for i := 0; i < 20; i++ {
		counts[i]++
	}
	var keys []int
	for key := range counts {
		keys = append(keys, key)
	}
	if len(os.Args) > 1 {
		sort.Ints(keys)
	}
	fmt.Println(keys)
}
