package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/ferry/ferry/internal/protocol"
)

// An AWSAccount says where the SDK's chain looks. Profile may be "".
type AWSAccount struct{ Profile, Region, ConfigFile, CredentialsFile string }

// ReadProfile returns the region of the account's profile, and whether there is such a profile. It only reads files.
func (a AWSAccount) ReadProfile() (region string, exists bool) {
	shared, err := a.shared(context.Background())
	return shared.Region, err == nil
}

func (a AWSAccount) shared(ctx context.Context) (config.SharedConfig, error) {
	return config.LoadSharedConfigProfile(ctx, cmp.Or(a.Profile, "default"), func(options *config.LoadSharedConfigOptions) {
		options.ConfigFiles = []string{a.ConfigFile}
		options.CredentialsFiles = []string{a.CredentialsFile}
	})
}

// AWS runs the SDK's credential chain. A profile's credential_process runs in dir.
func AWS(ctx context.Context, account AWSAccount, dir string) (Credential, error) {
	ownProcess := func(found aws.CredentialsProvider) aws.CredentialsProvider {
		if aws.IsCredentialsProvider(found, (*processcreds.Provider)(nil)) {
			return account.process(dir)
		}
		return found
	}
	loaded, err := config.LoadDefaultConfig(ctx,
		// A role is assumed with the credentials of its source_profile.
		config.WithAssumeRoleCredentialOptions(func(role *stscreds.AssumeRoleOptions) {
			if client, isSet := role.Client.(*sts.Client); isSet {
				role.Client = sts.New(client.Options(), func(o *sts.Options) { o.Credentials = ownProcess(o.Credentials) })
			}
		}),
		config.WithSharedConfigProfile(account.Profile),
		config.WithRegion(account.Region),
		config.WithSharedConfigFiles([]string{account.ConfigFile}),
		config.WithSharedCredentialsFiles([]string{account.CredentialsFile}),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return Credential{}, err
	}
	found, err := ownProcess(loaded.Credentials).Retrieve(ctx)
	if _, ofProcess := errors.AsType[*processcreds.ProviderError](err); ofProcess {
		return Credential{}, errors.New("the credential_process of the profile failed, or printed no credentials") // its error quotes them
	} else if err != nil {
		return Credential{}, err
	}
	credential := Credential{Secret: protocol.AWSSecret(found.AccessKeyID, found.SecretAccessKey, found.SessionToken), Origin: found.Source}
	if found.CanExpire {
		credential.Expires = found.Expires
	}
	return credential, nil
}

// process returns the credential_process of the profile, or of its last source_profile. The SDK's own would run in the
// checkout, and read the agent's terminal.
func (a AWSAccount) process(dir string) aws.CredentialsProvider {
	return processcreds.NewProviderCommand(processcreds.NewCommandBuilderFunc(func(ctx context.Context) (*exec.Cmd, error) {
		shared, err := a.shared(ctx)
		if err != nil {
			return nil, err
		}
		for shared.Source != nil {
			shared = *shared.Source
		}
		command := exec.CommandContext(ctx, "/bin/sh", "-c", shared.CredentialProcess)
		command.Dir = dir
		command.Env = os.Environ()
		command.WaitDelay = time.Second
		return command, nil
	}))
}

// ParseAWS reads what `aws sts assume-role` or `aws configure export-credentials` prints. Its error quotes nothing.
func ParseAWS(printed []byte) (Credential, error) {
	type keys struct{ AccessKeyID, SecretAccessKey, SessionToken, Expiration string }
	var answer struct {
		keys
		Credentials keys
	}
	err := json.Unmarshal(printed, &answer)
	found := cmp.Or(answer.Credentials, answer.keys)
	if err != nil || found.AccessKeyID == "" || found.SecretAccessKey == "" {
		return Credential{}, errors.New("it printed no JSON with an AccessKeyId and a SecretAccessKey")
	}
	expires, _ := time.Parse(time.RFC3339, found.Expiration) // it is optional
	return Credential{Secret: protocol.AWSSecret(found.AccessKeyID, found.SecretAccessKey, found.SessionToken), Expires: expires}, nil
}
