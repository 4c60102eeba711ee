package azure

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"golang.org/x/sync/singleflight"

	"github.com/mailover/mailover/providers"
	"github.com/mailover/mailover/providers/internal/replytext"
)

const (
	// scope has two slashes, as in Microsoft's own libraries.
	scope = "https://communication.azure.com//.default"

	// A fetch serves every call that waits for it, so it has a deadline of its own.
	tokenTimeout = 20 * time.Second
	// A token is renewed in the background from renewBefore its end, at most once in
	// renewEvery, and is not used in its last lastUse.
	renewBefore = 5 * time.Minute
	renewEvery  = 30 * time.Second
	lastUse     = 30 * time.Second
)

// identity is who we are to Entra ID. Any of it may be left to the environment.
type identity struct {
	TenantID     string `yaml:"tenant_id"`
	ClientID     string `yaml:"client_id"`
	ClientSecret string `yaml:"client_secret"`
}

// credential uses no network. A nil transport is the library's own.
func (id identity) credential(transport policy.Transporter) (azcore.TokenCredential, error) {
	once := azcore.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}, Transport: transport}
	// Instance discovery would ask the public cloud about an authority that the operator has chosen.
	switch {
	case id.ClientSecret != "":
		return azidentity.NewClientSecretCredential(id.TenantID, id.ClientID, id.ClientSecret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: once, DisableInstanceDiscovery: true})
	case id.ClientID != "":
		workload, err := azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: once, DisableInstanceDiscovery: true, TenantID: id.TenantID, ClientID: id.ClientID,
		})
		if err == nil { // only where Kubernetes has mounted a token
			return workload, nil
		}
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: once, ID: azidentity.ClientID(id.ClientID)})
	default:
		return azidentity.NewDefaultAzureCredential(
			&azidentity.DefaultAzureCredentialOptions{ClientOptions: once, DisableInstanceDiscovery: true, TenantID: id.TenantID})
	}
}

// tokens keeps one token for all calls. The library's cache will not do: some of its
// credentials have none, and the others make callers wait past their deadlines.
type tokens struct {
	credential azcore.TokenCredential
	secret     string
	fetches    singleflight.Group

	mu                sync.Mutex
	token             string
	renewAt, usableTo time.Time
}

// get returns a token, and a new one if ours is the one that Azure has just refused.
func (t *tokens) get(ctx context.Context, refused string) (string, error) {
	t.mu.Lock()
	now, token := time.Now(), t.token
	usable := token != refused && now.Before(t.usableTo)
	if usable && now.Before(t.renewAt) {
		t.mu.Unlock()
		return token, nil
	}
	t.renewAt = now.Add(renewEvery)
	fetched := t.fetches.DoChan(refused, func() (any, error) { return t.fetch(context.WithoutCancel(ctx), refused) })
	t.mu.Unlock()

	if usable {
		return token, nil
	}
	select {
	case result := <-fetched:
		token, _ := result.Val.(string)
		return token, result.Err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (t *tokens) fetch(ctx context.Context, refused string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	request := policy.TokenRequestOptions{Scopes: []string{scope}}
	got, err := t.credential.GetToken(ctx, request)
	if err == nil && got.Token == refused {
		request.Claims = "{}" // the one way past the library's cache
		got, err = t.credential.GetToken(ctx, request)
	}
	if err != nil {
		return "", errors.Join(err, ctx.Err())
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.token, t.usableTo = got.Token, got.ExpiresOn.Add(-lastUse)
	if due := got.ExpiresOn.Add(-renewBefore); due.After(t.renewAt) {
		t.renewAt = due
	}
	return got.Token, nil
}

// failure is the reply for a request that lacked a token, and so was not taken.
func (t *tokens) failure(err error) providers.Reply {
	outcome, code := providers.AccountError, ""
	if failed, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok {
		if r := failed.RawResponse; r == nil {
			outcome = providers.Unavailable
		} else if isTransient(r.StatusCode) {
			outcome, code = providers.Unavailable, strconv.Itoa(r.StatusCode)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		outcome = providers.Unavailable
	}
	words := strings.ReplaceAll(err.Error(), strings.Repeat("-", 80), "") // the library draws rules
	return providers.Reply{Outcome: outcome, Code: code, Detail: replytext.Detail("no token from Entra ID: "+words, t.secret)}
}

// isTransient includes 410, which a virtual machine's identity service gives while it is updated.
func isTransient(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusGone || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}
