// Small Go programs for t/vmm/native.t and t/vmm/defaults.t, chosen by the first argument.
package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

var modes = map[string]func(){
	"hello": func() { fmt.Println("hello") },
	"sleeps": func() {
		time.Sleep(time.Millisecond)
		fmt.Println("awake")
	},
	"spins": func() {
		var isDone int32
		go atomic.StoreInt32(&isDone, 1)
		for atomic.LoadInt32(&isDone) == 0 {
		}
		fmt.Println("released")
	},
	"counts_lines": func() {
		count := 0
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			count++
		}
		fmt.Println(count)
	},
	"listens": func() {
		listener, _ := net.Listen("tcp", "127.0.0.1:0")
		go net.Dial("tcp", listener.Addr().String())
		_, problem := listener.Accept()
		fmt.Println(problem)
	},
	"signals": func() {
		received := make(chan os.Signal, 1)
		signal.Notify(received, syscall.SIGUSR1)
		syscall.Kill(os.Getpid(), syscall.SIGUSR1)
		fmt.Println(<-received)
	},
	"recovers": func() {
		defer func() { fmt.Println(recover()) }()
		var nowhere *int
		*nowhere = 1
	},
	"map_order": func() {
		set := map[int]bool{}
		for i := 0; i < 30; i++ {
			set[i] = true
		}
		for key := range set {
			fmt.Print(key, " ")
		}
		fmt.Println()
	},
}

func main() {
	modes[os.Args[1]]()
}
