package agent_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

const (
	claudeOwn, claudeLocal = ".claude/settings.json", "code/app/.claude/settings.local.json"
	awsKeys                = `{"Version":1,"AccessKeyId":"SECRET-id","SecretAccessKey":"SECRET-key"}`
)

// at returns NAME@HOST:443 for each of hosts.
func at(name string, hosts ...string) string {
	var keys []string
	for _, host := range hosts {
		keys = append(keys, name+"@"+host+":443")
	}
	return strings.Join(keys, " ")
}

func bedrockIn(region string) []string {
	return []string{"bedrock-runtime." + region + ".amazonaws.com", "bedrock." + region + ".amazonaws.com"}
}

// googleUser returns a file of credentials whose token server, on loopback, hands out SECRET-token.
func googleUser(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"access_token":"SECRET-token","expires_in":3600}`)
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf(`{"type":"authorized_user","refresh_token":"SECRET","quota_project_id":"pays","token_uri":%q}`, server.URL)
}

func TestClaudeSignsInToEachCloud(t *testing.T) {
	const aws = "claude AWS credentials"
	bedrock := texts{"CLAUDE_CODE_USE_BEDROCK": "1"}
	shared := texts{
		".aws/credentials": "[default]\naws_access_key_id=SECRET-a\naws_secret_access_key=SECRET-b\n",
		".aws/config": "[profile work]\nregion=eu-west-1\ncredential_process=cat keys.json\n" +
			"[profile bad]\ncredential_process=echo SECRET\n",
		"keys.json": awsKeys,
	}
	with := func(file, content string) texts {
		files := texts{file: content}
		for name, content := range shared {
			files[name] = content
		}
		return files
	}
	google := texts{".config/gcloud/application_default_credentials.json": googleUser(t)}
	checkUses(t, []use{
		{name: "the default profile", command: "claude", files: shared, env: bedrock, keys: at(aws, bedrockIn("us-east-1")...),
			signedWith: "SECRET-a SECRET-b", inside: []string{"AWS_BEARER_TOKEN_BEDROCK=ferry-placeholder-", "CLAUDE_CODE_USE_BEDROCK=1"}},
		{name: "a profile's process and region", command: "claude", files: with(claudeOwn, `{"env":{"AWS_PROFILE":"work"}}`), env: bedrock,
			keys: at(aws, bedrockIn("eu-west-1")...), signedWith: "SECRET-id SECRET-key", inside: []string{"AWS_REGION=eu-west-1"}},
		{name: "whose output is not quoted", command: "claude", files: shared, env: bedrock, passed: texts{"AWS_PROFILE": "bad"},
			refused: "credential_process"},
		{name: "an export", command: "claude", files: with(claudeOwn, `{"awsCredentialExport":"cat keys.json"}`), env: bedrock,
			keys: at(aws, bedrockIn("us-east-1")...), signedWith: "SECRET-id SECRET-key"},
		{name: "a sign-in", command: "claude", env: bedrock, keys: at(aws, bedrockIn("us-east-1")...), said: "code 1234",
			files: texts{"later": shared[".aws/credentials"],
				claudeOwn: `{"awsAuthRefresh":"echo code 1234; mkdir .aws; mv later .aws/credentials"}`}},
		{name: "an API key", command: "claude", env: texts{"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": "SECRET"},
			keys: at("AWS_BEARER_TOKEN_BEDROCK", bedrockIn("us-east-1")...)},
		{name: "no credentials", command: "claude", env: bedrock, refused: "AWS credentials"},
		{name: "a region that is none", command: "claude", files: shared, env: bedrock, passed: texts{"AWS_REGION": "a.example/"},
			refused: "no region"},
		{name: "a gateway that signs", command: "claude", keys: "ANTHROPIC_AUTH_TOKEN@gate.example:443", env: texts{
			"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "ANTHROPIC_BEDROCK_BASE_URL": "https://gate.example/b",
			"ANTHROPIC_AUTH_TOKEN": "SECRET",
		}, inside: []string{"SKIP_BEDROCK_AUTH=1", "https://gate.example/b"}},
		{name: "Vertex", command: "claude", files: google, signedWith: "SECRET-token", inside: []string{"X-Goog-User-Project: pays"},
			env:  texts{"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global", "VERTEX_REGION_CLAUDE_4_5_HAIKU": "europe-west1"},
			keys: at("claude Google credentials", "aiplatform.googleapis.com", "europe-west1-aiplatform.googleapis.com")},
		{name: "Foundry", command: "claude", keys: at("ANTHROPIC_FOUNDRY_API_KEY", "ours.services.ai.azure.com"),
			env: texts{"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "ours", "ANTHROPIC_FOUNDRY_API_KEY": "SECRET"}},
		{name: "with no resource", command: "claude", env: texts{"CLAUDE_CODE_USE_FOUNDRY": "1"}, refused: "no resource"},
	})
}

func TestAProcessBehindARoleRunsInTheHomeFolder(t *testing.T) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, signer, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		signer, _, _ = strings.Cut(signer, "/")
		_, _ = fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s-%s</AccessKeyId>
			<SecretAccessKey>SECRET</SecretAccessKey><SessionToken>SECRET</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`, signer, r.FormValue("RoleArn"))
	}))
	t.Cleanup(sts.Close)
	t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL)
	files := texts{"keys.json": awsKeys, ".aws/config": "[default]\nrole_arn=outer\nsource_profile=middle\n" +
		"[profile middle]\nrole_arn=inner\nsource_profile=base\n[profile base]\ncredential_process=cat keys.json\n"}
	checkUses(t, []use{{
		name: "two roles", command: "claude", files: files, env: texts{"CLAUDE_CODE_USE_BEDROCK": "1"},
		keys: at("claude AWS credentials", bedrockIn("us-east-1")...), signedWith: "SECRET-id-inner-outer SECRET SECRET",
	}})
}

func TestACheckoutChoosesNoAccountAndRunsNoCommand(t *testing.T) {
	ran := t.TempDir() + "/ran"
	bedrock, command := texts{"CLAUDE_CODE_USE_BEDROCK": "1"}, fmt.Sprintf("%q", "touch "+ran)
	process := "[default]\ncredential_process=touch " + ran
	checkUses(t, []use{
		{name: "a cloud", command: "claude", files: texts{claudeLocal: `{"env":{"CLAUDE_CODE_USE_BEDROCK":"1","AWS_PROFILE":"prod"}}`},
			refused: "AWS_PROFILE, CLAUDE_CODE_USE_BEDROCK"},
		{name: "a server", command: "claude", env: bedrock, refused: "ANTHROPIC_BEDROCK_BASE_URL",
			files: texts{claudeLocal: `{"env":{"ANTHROPIC_BEDROCK_BASE_URL":"https://a.example"}}`}},
		{name: "a helper", command: "claude", files: texts{claudeLocal: `{"apiKeyHelper":` + command + `}`}, refused: "apiKeyHelper"},
		{name: "by --settings", command: "claude --settings a.json", files: texts{"code/app/a.json": `{"apiKeyHelper":` + command + `}`},
			refused: "apiKeyHelper"},
		{name: "a sign-in", command: "claude", env: bedrock, files: texts{claudeLocal: `{"awsAuthRefresh":` + command + `}`},
			refused: "awsAuthRefresh"},
		{name: "AWS's config", command: "claude", env: texts{"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_CONFIG_FILE": "aws"},
			files: texts{"code/app/aws": process}, refused: "in the checkout"},
		{name: "Google's file", command: "claude", files: texts{"code/app/g.json": `{"type":"external_account"}`},
			refused: "in the checkout",
			env:     texts{"CLAUDE_CODE_USE_VERTEX": "1", "GOOGLE_APPLICATION_CREDENTIALS": "g.json"}},
		{name: "opencode's model", command: "opencode", refused: "amazon-bedrock",
			files: texts{"code/app/opencode.json": `{"model":"amazon-bedrock/x"}`, ".aws/config": process}},
		{name: "gemini's type", command: "gemini", env: texts{"GOOGLE_API_KEY": "SECRET"}, refused: "vertex-ai",
			files: texts{"code/app/.gemini/settings.json": `{"security":{"auth":{"selectedType":"vertex-ai"}}}`}},
	})
	if _, err := os.Stat(ran); err == nil {
		t.Error("a command ran")
	}
}

func TestOtherAgentsSignInToTheirProviders(t *testing.T) {
	const codex, opencode, piModels = ".codex/config.toml", ".config/opencode/opencode.json", ".pi/agent/models.json"
	const own = "model_provider = 'own'\n[model_providers.own]\nbase_url = 'https://own.example'\n"
	aws := texts{"AWS_ACCESS_KEY_ID": "SECRET-id", "AWS_SECRET_ACCESS_KEY": "SECRET-key", "AWS_REGION": "us-west-2"}
	google := texts{".config/gcloud/application_default_credentials.json": googleUser(t)}
	checkUses(t, []use{
		{name: "codex's token", command: "codex", files: texts{codex: own + "experimental_bearer_token = 'SECRET'\nquery_params.a = 'b'"},
			keys: "codex key of own@own.example:443", inside: []string{"experimental_bearer_token = 'ferry-placeholder-", "a = 'b'"}},
		{name: "a key in its query", command: "codex", files: texts{codex: own + "query_params.key = 'SECRET'"}, refused: "query_params"},
		{name: "gemini's key for Vertex", command: "gemini", env: texts{"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "SECRET"},
			keys: "GOOGLE_API_KEY@aiplatform.googleapis.com", inside: []string{"vertex-ai"}},
		{name: "gemini's headers", command: "gemini",
			env:    texts{"GEMINI_API_KEY": "SECRET", "GEMINI_CLI_CUSTOM_HEADERS": "A: b,c, X-Key: SECRET"},
			keys:   "GEMINI_API_KEY@generativelanguage.googleapis.com gemini header X-Key@generativelanguage.googleapis.com",
			inside: []string{"A: b,c,X-Key: ferry-placeholder-"}},
		{name: "opencode's own providers", command: "opencode -m ours/x", env: texts{"ANTHROPIC_API_KEY": "SECRET"},
			files: texts{"key": "SECRET-file\n", opencode: `{"provider":{"ours":{"npm":"@ai-sdk/openai-compatible","options":` +
				`{"baseURL":"https://ours.example/v1","apiKey":"{file:~/key}","headers":{"X-Key":"SECRET"}}}}}`},
			keys: "ANTHROPIC_API_KEY@api.anthropic.com " + at("opencode key of ours", "ours.example") +
				" opencode ours header X-Key@ours.example:443",
			inside: []string{"@ai-sdk/openai-compatible", "https://ours.example/v1", `"apiKey": "ferry-placeholder-`}},
		{name: "with a saved key", command: "opencode -m ours/x", keys: "opencode ours-saved@ours.example:443", files: texts{
			opencode:                          `{"provider":{"ours":{"options":{"baseURL":"https://ours.example"}}}}`,
			".local/share/opencode/auth.json": `{"ours":{"key":"SECRET"}}`,
		}},
		{name: "with none", command: "opencode -m ollama/x", inside: []string{"http://localhost:11434/v1"},
			files: texts{opencode: `{"provider":{"ollama":{"options":{"baseURL":"http://localhost:11434/v1"}}}}`}},
		{name: "opencode on Bedrock", command: "opencode -m amazon-bedrock/x", env: aws,
			keys: at("opencode AWS credentials", bedrockIn("us-west-2")[0])},
		{name: "on Azure", command: "opencode -m azure/x", env: texts{"AZURE_API_KEY": "SECRET", "AZURE_RESOURCE_NAME": "ours"},
			keys: at("AZURE_API_KEY", "ours.openai.azure.com")},
		{name: "pi's command", command: "pi", files: texts{".pi/agent/auth.json": `{"anthropic":{"key":"!echo SECRET"}}`},
			keys: "pi key of anthropic@api.anthropic.com", signedWith: "SECRET"},
		{name: "pi's own provider", command: "pi --provider ours", env: texts{"OURS": "SECRET"}, keys: "OURS@ours.example:443",
			files:  texts{piModels: `{"providers":{"ours":{"baseUrl":"https://ours.example","apiKey":"OURS","models":[{"id":"big"}]}}}`},
			inside: []string{"big", "https://ours.example"}},
		{name: "pi on Vertex", command: "pi --provider google-vertex", files: google, env: texts{"GOOGLE_CLOUD_LOCATION": "eu"},
			keys: at("pi Google credentials", "aiplatform.eu.rep.googleapis.com"), inside: []string{"pays", "/.ferry/token"}},
		{name: "aider on Bedrock", command: "aider --model bedrock/x", env: aws,
			keys: at("aider AWS credentials", bedrockIn("us-west-2")[0])},
		{name: "aider's default", command: "aider", env: texts{"DEEPSEEK_API_KEY": "SECRET"}, keys: "DEEPSEEK_API_KEY@api.deepseek.com"},
	})
}

func TestKeysInLinuxsKeyring(t *testing.T) {
	bin := t.TempDir()
	const script = "#!/bin/sh\ncase \"$*\" in\n" +
		"'lookup service gemini-cli-api-key account default-api-key') echo '{\"token\":{\"accessToken\":\"SECRET-gemini\"}}';;\n" +
		"'lookup service Codex Auth username cli|'*) echo '{\"OPENAI_API_KEY\":\"SECRET-codex\"}';;\n*) exit 1;;\nesac"
	if err := os.WriteFile(bin+"/secret-tool", []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	desktop := texts{"DBUS_SESSION_BUS_ADDRESS": "made-up"}
	checkUses(t, []use{
		{name: "gemini", command: "gemini", env: desktop, keys: "gemini saved-key@generativelanguage.googleapis.com",
			signedWith: "SECRET-gemini",
			files:      texts{".gemini/settings.json": `{"security":{"auth":{"selectedType":"gemini-api-key"}}}`}},
		{name: "codex", command: "codex", env: desktop, files: texts{".codex/config.toml": "cli_auth_credentials_store = 'keyring'"},
			keys: "codex saved-key@api.openai.com", signedWith: "SECRET-codex"},
	})
}

func TestARenewalRunsOnlyTheCommandThatTheRunBeganWith(t *testing.T) {
	home, _ := newHome(t, texts{claudeOwn: `{"apiKeyHelper":"echo >>count; echo SECRET-$(wc -l <count | tr -d ' ')"}`}, nil)
	access, err := home.Access(t.Context(), builtIn(t, "claude"), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	login := access.Logins[0]
	if record := fmt.Sprint(login); strings.Contains(record, "SECRET") || time.Until(login.Renewal.Due) > 5*time.Minute {
		t.Errorf("the record is %s", record)
	}
	login.Renewal.Due = time.Now()
	rejections, delivered := make(chan error), make(chan string)
	defer close(rejections)
	go home.Renew(t.Context(), login, func() error { return <-rejections }, func(key protocol.Key) { delivered <- key.Secret })
	got := []string{<-delivered}
	if err := os.WriteFile(home.Dir+"/"+claudeOwn, []byte(`{"apiKeyHelper":"echo other"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	rejections <- nil
	if got = append(got, <-delivered); !slices.Equal(got, []string{"SECRET-2", ""}) {
		t.Errorf("got %q", got)
	}
}
