package htpasswd

import (
	"bytes"
	"crypto/md5"
)

const (
	apr1Prefix = "$apr1$"
	apr1Rounds = 1000
	apr1Digits = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// apr1 returns Apache's variant of the MD5 crypt hash.
func apr1(password, salt string) string {
	sum := apr1Start(password, salt)
	var input []byte
	for round := range apr1Rounds {
		first, last := sum[:], []byte(password)
		if round%2 == 1 {
			first, last = last, first
		}
		input = append(input[:0], first...)
		if round%3 != 0 {
			input = append(input, salt...)
		}
		if round%7 != 0 {
			input = append(input, password...)
		}
		input = append(input, last...)
		sum = md5.Sum(input)
	}
	return apr1Prefix + salt + "$" + apr1Encode(sum)
}

func apr1Start(password, salt string) [md5.Size]byte {
	filler := md5.Sum([]byte(password + salt + password))
	input := []byte(password + apr1Prefix + salt)
	input = append(input, bytes.Repeat(filler[:], 1+len(password)/md5.Size)[:len(password)]...)
	for bits := len(password); bits > 0; bits >>= 1 {
		if bits&1 == 1 {
			input = append(input, 0)
		} else {
			input = append(input, password[0])
		}
	}
	return md5.Sum(input)
}

// apr1Encode writes the bytes in the format's own order, six bits at a time from the lowest.
func apr1Encode(sum [md5.Size]byte) string {
	var text []byte
	for _, group := range [][]int{{0, 6, 12}, {1, 7, 13}, {2, 8, 14}, {3, 9, 15}, {4, 10, 5}, {11}} {
		bits := 0
		for _, index := range group {
			bits = bits<<8 | int(sum[index])
		}
		for range len(group) + 1 {
			text, bits = append(text, apr1Digits[bits&63]), bits>>6
		}
	}
	return string(text)
}
