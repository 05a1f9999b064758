package store

import "errors"

// pageBytes is about the most that one read asks for.
const pageBytes = 1_000_000

// A pager asks for as many items as make a page, judging by the reply before:
// Redis does not say how large a value is without billing a command for it.
type pager struct{ count, most int }

// fetch calls read for up to limit items, and again for fewer while the reply is too large.
func (p *pager) fetch(limit int, read func(count int) (bytes int, err error)) error {
	const shrink, grow = 4, 10
	for {
		count := min(p.count, limit)
		bytes, err := read(count)
		if errors.Is(err, ErrTooLarge) && count > 1 {
			p.count = max(count/shrink, 1)
			continue
		}
		fitting := count * pageBytes / max(bytes, 1)
		p.count = max(min(fitting, p.count*grow, p.most), 1)
		return err
	}
}

// each visits the keys in order, with the values that fetch gives for a page of them.
func (p *pager) each(keys []string, visit visitor, fetch func(keys []string) ([]string, error)) error {
	read := func(keys []string) (values []string, err error) {
		err = p.fetch(len(keys), func(count int) (_ int, err error) {
			values, err = fetch(keys[:count])
			return totalBytes(values), err
		})
		return values, err
	}
	return eachPage(keys, read, visit)
}

// eachPage visits the keys in order. read returns the values of the first few.
func eachPage(keys []string, read func(keys []string) ([]string, error), visit visitor) error {
	for len(keys) > 0 {
		values, err := read(keys)
		if err != nil {
			return err
		}
		if err := visit(keys[:len(values)], values); err != nil {
			return err
		}
		keys = keys[len(values):]
	}
	return nil
}

func totalBytes(texts []string) (bytes int) {
	for _, text := range texts {
		bytes += len(text)
	}
	return bytes
}
