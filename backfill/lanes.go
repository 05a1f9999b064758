package backfill

import "sync"

// lanes runs tasks in a queue for each host. A host gets only a few of the
// workers, so a slow one cannot hold up the rest.
type lanes struct {
	width int           // workers a host
	turns chan struct{} // workers in all

	mu     sync.Mutex
	byHost map[string]*lane
}

type lane struct {
	tasks   []func()
	workers int
}

func newLanes(width, total int) *lanes {
	return &lanes{width: width, turns: make(chan struct{}, total), byHost: map[string]*lane{}}
}

// add queues a task without waiting.
func (ls *lanes) add(host string, task func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byHost[host]
	if l == nil {
		l = &lane{}
		ls.byHost[host] = l
	}
	l.tasks = append(l.tasks, task)
	if l.workers < ls.width {
		l.workers++
		go ls.work(host, l)
	}
}

func (ls *lanes) work(host string, l *lane) {
	for task := ls.next(host, l); task != nil; task = ls.next(host, l) {
		ls.turns <- struct{}{}
		task()
		<-ls.turns
	}
}

func (ls *lanes) next(host string, l *lane) func() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(l.tasks) > 0 {
		task := l.tasks[0]
		l.tasks[0] = nil
		l.tasks = l.tasks[1:]
		return task
	}
	l.workers--
	if l.workers == 0 {
		delete(ls.byHost, host)
	}
	return nil
}
