package node

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/textfile"
	"github.com/torpor-host/torpor/internal/server/metrics"
	"github.com/torpor-host/torpor/internal/server/webhook"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/meter"
)

const maxWebhookSecret = 4 << 10

// WebhookConfig says where events that need a person are posted.
type WebhookConfig struct {
	URL        string // empty for no webhook
	SecretFile string
}

// monitoringParts is the part of a node that measures it and reports on it.
type monitoringParts struct {
	meter   *meter.Meter
	metrics func() *metrics.Metrics // made at the first scrape
	hook    *webhook.Hook           // nil if there is no webhook
}

// open returns the webhook, or nil if none is configured.
func (c WebhookConfig) open() (*webhook.Hook, error) {
	if c == (WebhookConfig{}) {
		return nil, nil
	}
	if c.URL == "" || c.SecretFile == "" {
		return nil, fault.Invalid.Errorf("--webhook and --webhook-secret-file go together: the secret signs each post")
	}
	f, err := os.Open(c.SecretFile)
	if err != nil {
		return nil, fault.Invalid.Errorf("--webhook-secret-file: %w", err)
	}
	defer func() { _ = f.Close() }()
	secret, err := textfile.Read(c.SecretFile, f, maxWebhookSecret)
	if err != nil {
		return nil, fmt.Errorf("--webhook-secret-file: %w", err)
	}
	return webhook.New(c.URL, secret)
}

func (c WebhookConfig) check() error {
	_, err := c.open()
	return err
}

func (n *Node) openMonitoring(ctx context.Context) (err error) {
	w := &n.monitoring
	if w.hook, err = n.cfg.Webhook.open(); err != nil {
		return err
	}
	footprints, err := n.journal.Footprints(ctx)
	w.meter = meter.New(n.journal, footprints)
	w.metrics = sync.OnceValue(func() *metrics.Metrics {
		return metrics.New(metrics.Config{Catalog: n.ownedCatalog(), Journal: n.journal, Supervisor: n.supervisor, Data: n.data.Records, Meter: w.meter})
	})
	return err
}

// postWebhooks posts events until ctx ends. It returns at once if there is no webhook.
func (n *Node) postWebhooks(ctx context.Context) {
	if n.monitoring.hook != nil && !n.isDrill() {
		n.monitoring.hook.Run(ctx, n.journal, n.control.Lookup.Name(), n.cfg.Log)
	}
}

func (n *Node) forgetFootprints(change catalog.Change) {
	for _, app := range change.Apps {
		if len(n.catalog.Channels(app)) == 0 {
			n.monitoring.meter.Forget(app)
		}
	}
}

// ServeMetrics implements [api.Node].
func (n *Node) ServeMetrics(w http.ResponseWriter, r *http.Request) error {
	return n.monitoring.metrics().Serve(w, r)
}

// ConsoleURL implements [api.Node].
func (n *Node) ConsoleURL() string {
	if n.site.APIHost != "" {
		return "https://" + n.site.AuthorityOf(n.site.APIHost)
	}
	address, listens := n.APIAddr().(*net.TCPAddr)
	if !listens {
		return ""
	}
	if ip := address.IP; ip.IsUnspecified() || ip.Equal(net.IPv4(127, 0, 0, 1)) {
		// Browsers send a host's cookies to all of its ports, and apps listen on loopback
		// too. So the console gets a host name that apps cannot guess.
		return fmt.Sprintf("http://torpor-%.8x.localhost:%d", n.state.Keys.SignSession([]byte("host")), address.Port)
	}
	return "http://" + address.String()
}
