// This example posts a message to the Mailover at MAILOVER_URL, and prints its id.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"time"
)

type message struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

var client = &http.Client{Timeout: 10 * time.Second}

func main() {
	m := message{From: "shop@example.com", To: "ann@example.com", Subject: "Your order", Text: "Thank you."}
	id, err := submit(m, "receipt-order-1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(id)
}

func submit(m message, key string) (id string, err error) {
	body, err := json.Marshal(m)
	if err != nil {
		return "", err
	}
	for n := range 8 {
		req, err := http.NewRequest(http.MethodPost, os.Getenv("MAILOVER_URL")+"/v1/messages", bytes.NewReader(body))
		if err != nil {
			return "", err
		}
		req.Header.Set("Authorization", "Bearer "+os.Getenv("MAILOVER_API_KEY"))
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Idempotency-Key", key)

		pause := rand.N(min(30*time.Second, time.Second<<n))
		// After an error it may be stored. The key makes asking again safe.
		if resp, err := client.Do(req); err == nil {
			var reply struct{ ID, Detail string }
			err := json.NewDecoder(resp.Body).Decode(&reply)
			resp.Body.Close()
			switch code := resp.StatusCode; {
			case code == http.StatusAccepted && err == nil:
				return reply.ID, nil
			case code >= 400 && code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests:
				return "", fmt.Errorf("%s: %s", resp.Status, reply.Detail)
			}
			after, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
			pause = max(pause, time.Duration(after)*time.Second)
		}
		time.Sleep(pause)
	}
	return "", errors.New("the gateway did not take it; try again later, with the same key")
}
