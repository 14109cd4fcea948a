package agent

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/cloud"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// A cloud's credential is good for far more than a model, so the proxy uses it only for the calls that this file lists.
// In the sandbox, each agent is set up for a plain token, and never looks for a cloud's credentials.

// An endpoint is a server of a cloud's, and the calls on it that get the credential.
type endpoint struct {
	*gateway
	// calls are "METHOD PATH", where PATH is a pattern that continues the gateway's own path.
	calls   []string
	signing protocol.Signing
}

func (e endpoint) restrict(key protocol.Key) protocol.Key {
	key.Hosts = []string{e.server()}
	key.Paths = nil
	key.Signing = e.signing
	for _, call := range e.calls {
		method, pattern, _ := strings.Cut(call, " ")
		key.Calls = append(key.Calls, method+" "+literal(strings.TrimRight(e.EscapedPath(), "/"))+pattern)
	}
	return key
}

// endpointAt returns the endpoint at the URL in the first of variables that is set, or else at usual.
func (s *setup) endpointAt(usual string, calls []string, variables ...string) endpoint {
	setting := "the address of the provider"
	for _, name := range variables {
		if s.choice(name) != "" {
			setting = name
			usual = s.choice(name)
			break
		}
	}
	g, err := parseGateway(setting, usual)
	s.refuse(err)
	if g != nil && slices.Contains(variables, setting) {
		s.access.Env = append(s.access.Env, setting+"="+g.String())
	}
	return endpoint{gateway: g, calls: calls}
}

var hostLabel = lazyPattern(`^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)

// labels returns the distinct texts that are not empty. Each is to be a part of a host's name, such as a region.
func (s *setup) labels(what string, texts ...string) (labels []string) {
	for _, text := range texts {
		if text != "" && !hostLabel().MatchString(text) {
			s.refuse(notSent(fault.Credential, "%.60q is no %s", text, what).WithHint("a name has only letters, digits and dashes"))
		} else if text != "" && !slices.Contains(labels, text) {
			labels = append(labels, text)
		}
	}
	return labels
}

// The usual places of the clouds' files in the home folder.
const (
	usualAWSConfig  = ".aws/config"
	usualAWSKeys    = ".aws/credentials"
	usualGoogleFile = ".config/gcloud/application_default_credentials.json"
)

// ownFile returns the file that a variable of the user's names, or else usual, which is in the home folder.
func (s *setup) ownFile(variable, usual string) string {
	if named := s.choice(variable); named != "" {
		full, _ := filepath.Abs(s.home.fromWorkDir(named))
		return full
	}
	return filepath.Join(s.home.Dir, usual)
}

// An awsUse is how an agent's settings choose an account of AWS.
type awsUse struct {
	// profile and regions are from the agent's own settings, and beat the variables.
	profile string
	regions []string
	// export prints the credentials, and signIn is run when there are none.
	export, signIn protocol.KeyCommand
	// token is the variable that takes an API key. In the sandbox it has the placeholder.
	token string
}

const bedrockToken = "AWS_BEARER_TOKEN_BEDROCK"

// aws returns the credential for AWS, without its endpoints, and the regions, of which the first is the main one.
func (s *setup) aws(use awsUse) (*Credential, []string) {
	env := map[string]string{
		awsProfile:         cmp.Or(use.profile, s.choice(awsProfile)),
		awsConfigFile:      s.ownFile(awsConfigFile, usualAWSConfig),
		awsCredentialsFile: s.ownFile(awsCredentialsFile, usualAWSKeys),
	}
	ofProfile, hasProfile := awsAccount(env).ReadProfile()
	main := cmp.Or(s.choice(awsRegion), s.choice("AWS_DEFAULT_REGION"), ofProfile, "us-east-1")
	regions := s.labels("region of AWS", slices.Concat(use.regions[:min(1, len(use.regions))], []string{main}, use.regions)...)
	if len(regions) == 0 {
		return &Credential{}, []string{""} // the run is refused
	}
	env[awsRegion] = regions[0]
	inside := Additions{Env: []string{awsRegion + "=" + regions[0]}}
	if s.hasKey(use.token) || s.isGranted(use.token) {
		return &Credential{Name: "API key", Variable: use.token, Additions: inside}, regions
	}
	s.access.Held = append(s.access.Held, use.token)
	inside.Env = append(inside.Env, use.token+"={key}")
	c := &Credential{Name: "AWS credentials", Additions: inside, chosen: chosen{signs: true}}
	id, secret := s.variable("AWS_ACCESS_KEY_ID"), s.variable("AWS_SECRET_ACCESS_KEY")
	if id.value != "" && secret.value != "" && use.profile == "" && !use.export.IsSet() {
		c.given = setting{protocol.AWSSecret(id.value, secret.value, s.variable("AWS_SESSION_TOKEN").value), secret.place}
		return c, regions
	}
	for _, file := range []string{env[awsConfigFile], env[awsCredentialsFile]} {
		if s.home.inCheckout(file) && !use.export.IsSet() {
			s.refuse(s.cannotFollow("AWS's settings are in the checkout, in "+file+", and so could name a command", "move them out"))
		}
	}
	if hasProfile && s.home.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") == "" {
		env[awsProfile] = cmp.Or(env[awsProfile], "default") // or a renewal would heed the AWS_PROFILE of its own shell
	}
	c.renewal = protocol.Renewal{Issuer: protocol.ByAWS, Command: use.export, SignIn: use.signIn, Env: env, Every: usualLifetime}
	return c, regions
}

// The calls that run a model on Bedrock's two endpoints, and those that only read which models there are.
var (
	bedrockCalls = []string{
		"POST /model/*/invoke", "POST /model/*/invoke-with-response-stream", "POST /model/*/converse", "POST /model/*/converse-stream",
		"POST /model/*/count-tokens",
	}
	bedrockListings = []string{"GET /inference-profiles", "GET /inference-profiles/*"}
	anthropicCalls  = []string{"POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/*"}
	openAICalls     = []string{"POST /responses", "POST /responses/compact", "POST /chat/completions", "GET /models"}
)

// addAWS lets c be used at an endpoint of one of AWS's services.
func (c *Credential) addAWS(e endpoint, service, region string) {
	if c.signs {
		e.signing = protocol.Signing{Service: service, Region: region}
	}
	c.endpoints = append(c.endpoints, e)
}

// addBedrock lets c run models in a region. base, or else one of variables, may name another server for that.
func (s *setup) addBedrock(c *Credential, region, base string, variables ...string) {
	c.title = "Bedrock"
	fips := ""
	if strings.EqualFold(s.choice("AWS_USE_FIPS_ENDPOINT"), "true") {
		fips = "-fips"
		s.pass("AWS_USE_FIPS_ENDPOINT")
	}
	host := fips + "." + region + ".amazonaws.com"
	variables = append(variables, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
	if base != "" {
		variables = nil
	}
	c.addAWS(s.endpointAt(cmp.Or(base, "https://bedrock-runtime"+host), bedrockCalls, variables...), "bedrock", region)
	if s.profile.Name == "claude" {
		listings := s.endpointAt("https://bedrock"+host, bedrockListings, "ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK")
		c.addAWS(listings, "bedrock", region)
	}
}

// A vertexUse is how an agent's settings choose models on Vertex AI.
type vertexUse struct {
	projects, locations []string
	// base is a variable that names another server.
	base   string
	signIn protocol.KeyCommand
}

// googleFileInside is where the sandbox has credentials that lead Google's libraries to the placeholder.
const googleFileInside = ".config/ferry/google-credentials.json"

// vertex returns the credential for Vertex AI, its main project, and the project whose quota it uses, which may be "".
func (s *setup) vertex(use vertexUse) (c *Credential, project, quota string) {
	c = &Credential{Name: "Google credentials", chosen: chosen{title: "Vertex AI"}}
	file := s.ownFile(googleFile, usualGoogleFile)
	c.renewal = protocol.Renewal{Issuer: protocol.ByGoogle, SignIn: use.signIn, Every: usualLifetime}
	content, err := readFile(file)
	found, _ := cloud.ParseGoogle(content) // issuing a token says what is wrong with it
	if err == nil || s.choice(googleFile) != "" || use.signIn.IsSet() {
		c.renewal.Env = map[string]string{googleFile: file}
		c.renewal.Origin = found.Origin()
	}
	if s.home.inCheckout(file) && !found.IsSelfContained() {
		s.refuse(s.cannotFollow(googleFile+" names a file in the checkout that is no key, and so could name a command", "move it out"))
	}
	projects := slices.DeleteFunc(slices.Clone(use.projects), func(project string) bool { return project == "" })
	if len(projects) == 0 {
		projects = []string{cmp.Or(found.Project, found.QuotaProject)}
	}
	if projects[0] == "" {
		s.refuse(notSent(fault.Credential, "%s is to use Vertex AI, and no project is named", s.profile.Name).
			WithHint("set GOOGLE_CLOUD_PROJECT"))
	}
	for _, location := range s.labels("location of Google Cloud", use.locations...) {
		c.endpoints = append(c.endpoints, s.endpointAt("https://"+vertexHost(location), vertexCalls(projects), use.base))
	}
	s.access.Held = append(s.access.Held, googleFile)
	return c, projects[0], cmp.Or(s.choice("GOOGLE_CLOUD_QUOTA_PROJECT"), found.QuotaProject)
}

// vertexByLibrary is vertex for an agent that takes a token only from Google's library. That library finds a file
// which names the proxy as its token server.
func (s *setup) vertexByLibrary(use vertexUse) *Credential {
	c, _, quota := s.vertex(use)
	if s.refusal != nil {
		return c
	}
	c.issued = true
	inside := table{
		"type": "external_account_authorized_user", "audience": "ferry", "client_id": "ferry", "client_secret": "ferry",
		"refresh_token": "{key}", "token_url": "https://" + c.endpoints[0].server() + protocol.TokenPath,
	}
	if quota != "" {
		inside["quota_project_id"] = quota
	}
	c.Additions = Additions{Env: []string{googleFile + "=~/" + googleFileInside}, Set: Settings{googleFileInside: inside}}
	return c
}

func vertexHost(location string) string {
	switch location {
	case "global":
		return "aiplatform.googleapis.com"
	case "us", "eu":
		return "aiplatform." + location + ".rep.googleapis.com"
	}
	return location + "-aiplatform.googleapis.com"
}

// vertexCalls lists the calls that run a model in projects. A base URL may already have the API's version.
func vertexCalls(projects []string) (calls []string) {
	methods := []string{"rawPredict", "streamRawPredict", "generateContent", "streamGenerateContent", "countTokens", "embedContent"}
	for _, project := range projects {
		for _, version := range []string{"", "/v1", "/v1beta1"} {
			start := "POST " + version + "/projects/" + literal(project) + "/locations/*/"
			calls = append(calls, start+"endpoints/openapi/chat/completions")
			for _, method := range methods {
				calls = append(calls, start+"publishers/*/models/*:"+method)
			}
		}
	}
	return calls
}

// entra returns a token of Microsoft Entra ID, which the agent in the sandbox finds in a variable.
func (s *setup) entra(variable string) *Credential {
	env := map[string]string{azureTenant: s.choice(azureTenant), azureClient: s.choice(azureClient)}
	if own := s.own[azureSecret]; filepath.IsAbs(own.place) {
		env[azureSecretFile] = own.place
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	s.access.Held = append(s.access.Held, variable)
	renewal := protocol.Renewal{Issuer: protocol.ByAzure, Env: env, Every: usualLifetime}
	return &Credential{Name: "Entra ID token", Additions: Additions{Env: []string{variable + "={key}"}}, chosen: chosen{renewal: renewal}}
}
