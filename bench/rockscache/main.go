// Command rockscache reads through rockscache, or sends cachewall's commands through the same Redis client.
// The benchmark's library.rs describes what it is told and what it answers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dtm-labs/rockscache"
	"github.com/redis/go-redis/v9"
)

const preparedKeys, pageSize = 100_000, 100

var (
	value   = strings.Repeat("v", 200)
	lastKey atomic.Int64
	errMiss = errors.New("a prepared key was not a hit")
)

func main() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[1], PoolSize: 50})
	theirs := peer{rockscache.NewClient(client, rockscache.NewDefaultOptions())}
	ours := cachewall{client}
	works := map[string]func() error{
		"record": theirs.record, "hit": theirs.hit, "fill": theirs.fill, "page": theirs.page,
		"cachewall-hit": ours.hit, "cachewall-fill": ours.fill, "cachewall-page": ours.page,
	}
	for {
		var work string
		var threads, ms int
		if _, err := fmt.Scanln(&work, &threads, &ms); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(repeat(works[work], threads, time.Duration(ms)*time.Millisecond))
	}
}

func repeat(work func() error, threads int, duration time.Duration) int64 {
	var done atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range threads {
		group.Go(func() {
			for again := true; again; again = time.Since(start) < duration {
				if err := work(); err != nil {
					log.Fatal(err)
				}
				done.Add(1)
			}
		})
	}
	group.Wait()
	return done.Load()
}

func prepared(prefix string) string { return prefix + strconv.Itoa(rand.N(preparedKeys)) }

func newKey() string { return "key:" + strconv.FormatInt(lastKey.Add(1), 10) }

func pageKeys() []string {
	keys := make([]string, pageSize)
	for index := range keys {
		keys[index] = prepared("item:")
	}
	return keys
}

func expect(isRight bool, reply any, err error) error {
	if err == nil && !isRight {
		return fmt.Errorf("unexpected reply: %v", reply)
	}
	return err
}

type peer struct{ cache *rockscache.Client }

func (p peer) record() error {
	_, rowErr := p.cache.Fetch("key:recorded", time.Hour, func() (string, error) { return value, nil })
	// Random keys could repeat, and rockscache would send one more command for that.
	keys := make([]string, pageSize)
	for index := range keys {
		keys[index] = "item:" + strconv.Itoa(index)
	}
	_, pageErr := p.cache.FetchBatch(keys, time.Hour, func(missing []int) (map[int]string, error) {
		rows := map[int]string{}
		for _, index := range missing {
			rows[index] = value
		}
		return rows, nil
	})
	return errors.Join(rowErr, pageErr)
}

func (p peer) hit() error {
	row, err := p.cache.Fetch(prepared("key:"), time.Hour, func() (string, error) { return "", errMiss })
	return expect(len(row) == len(value), row, err)
}

func (p peer) fill() error {
	loaded := false
	row, err := p.cache.Fetch(newKey(), time.Hour, func() (string, error) { loaded = true; return value, nil })
	return expect(loaded, row, err)
}

func (p peer) page() error {
	rows, err := p.cache.FetchBatch(pageKeys(), time.Hour, func([]int) (map[int]string, error) { return nil, errMiss })
	return expect(len(rows) == pageSize && len(rows[0]) == len(value), rows, err)
}

type cachewall struct{ client *redis.Client }

func isRow(reply any) bool {
	row, _ := reply.(string)
	return len(row) == len(value)
}

func (c cachewall) read(key string) ([]any, error) {
	return c.client.Do(context.Background(), "CACHE.GETOREXPIRE", key,
		"LEASE", 1000, "KEEPALIVE", 30000, "GROUP", "default", 1000, "BREAKER", 5, 1000).Slice()
}

func (c cachewall) hit() error {
	reply, err := c.read(prepared("key:"))
	return expect(err == nil && reply[0] == "hit" && isRow(reply[1]), reply, err)
}

func (c cachewall) fill() error {
	key := newKey()
	reply, err := c.read(key)
	if err != nil || reply[0] != "load" {
		return expect(false, reply, err)
	}
	stored, err := c.client.Do(context.Background(), "CACHE.FILL", key, reply[2], value, 3_600_000, "STALE", 0).Int()
	return expect(stored == 1, stored, err)
}

func (c cachewall) page() error {
	command := []any{"CACHE.MGET"}
	for _, key := range pageKeys() {
		command = append(command, key)
	}
	rows, err := c.client.Do(context.Background(), command...).Slice()
	return expect(len(rows) == pageSize && isRow(rows[0]), rows, err)
}
