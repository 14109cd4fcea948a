package secret

import (
	"strings"
	"testing"
)

// madeUp fills the tables below. A machine made «random» up, and a person «chosen».
var madeUp = map[string]string{
	"«random»": "Zq8vN2" + "rT7kLp",
	"«chosen»": "Winter" + "2024!",
	"«word»":   "swordfish",
	"«long»":   random(3, letters, 40),
	"«hash»":   random(4, letters, 8) + "$" + random(5, letters, 22),
	"«login»":  encoded("anna:Summer" + "2025"),
	"«base64»": encoded(random(6, letters, 18)),
}

func fill(template string) (content string, values []string) {
	for mark, value := range madeUp {
		if strings.Contains(template, mark) {
			template = strings.ReplaceAll(template, mark, value)
			values = append(values, value)
		}
	}
	return template, values
}

func TestFilesOfPasswordsAreWithheldUntilPushed(t *testing.T) {
	for _, c := range []struct{ path, content string }{
		{"secrets.yaml", "db:\n  password: «word»\n"},
		{"config/secrets.yml", "production:\n  mail: «random»\n"},
		{"secrets.json", `{"database": "«chosen»"}`},
		{".streamlit/secrets.toml", `db = "«random»"`},
		{"credentials.json", `{"user": "app", "password": "«chosen»"}`},
		{"credentials", "[default]\nlogin = «long»\n"},
		{"credentials.csv", "User name,Password\nanna,«random»\n"},
		{"passwords.txt", "bank «chosen»\n"},
		{"env.local", "DB_PASS=«word»\n"},
		{"prod.env", "A=«word»\n"},
		{".htpasswd", "anna:$apr1$«hash»\n"},
		{".bash_history", "mysql -u root -p«word»\n"},
		{".zsh_history", ": 1700000000:0;export A=«word»\n"},
		{".local/share/fish/fish_history", "- cmd: login «word»\n"},
		{".psql_history", "alter role app password '«word»';\n"},
		{"sitemanager.xml", `<Pass encoding="base64">«base64»</Pass>`},
		{".vault_pass", "«word»\n"},
		{"db_password.txt", "«random»\n"},
		{"secrets/db_root", "«random»\n"},
		{"api_key.txt", "«long»\n"},
		{"token", "«long»\n"},
		{"prod-secrets.yaml", "smtp: «random»\n"},
	} {
		content, _ := fill(c.content)
		for _, standing := range []Standing{Uncommitted, Committed} {
			if ruling := New(nil, nil).Examine(c.path, standing, []byte(content)); !ruling.Named {
				t.Errorf("%s, standing %d: %+v", c.path, standing, ruling)
			}
		}
	}
}

var passwordsInOtherFiles = []struct{ path, content string }{
	{"local.yml", "url: postgres://app:«random»@db/app\n"},
	{"local.yml", "url: redis://:«chosen»@cache:6379\n"},
	{"terraform.tfvars", "region = \"eu-west-1\"\ndb_password = \"«chosen»\"\n"},
	{"terraform.tfvars", "db_password = \"«word»\"\n"},
	{"prod.auto.tfvars.json", `{"admin_password": "«random»"}`},
	{"main.tf", "variable \"db_password\" {\n  type    = string\n  default = \"«random»\"\n}\n"},
	{"main.tf", `administrator_login_password = "«word»"`},
	{"config/database.yml", "production:\n  password: «chosen» # ask Anna\n"},
	{"application.properties", "spring.datasource.password=«chosen»\n"},
	{"appsettings.json", `{"Default": "Server=db;User Id=sa;Password=«chosen»;Encrypt=true"}`},
	{"web.config", `<add key="SmtpPassword" value="«random»" />`},
	{"settings.xml", "<password>«chosen»</password>"},
	{"wp-config.php", "define( 'DB_PASSWORD', '«random»' );"},
	{"settings.py", "DATABASES = {'default': {'PASSWORD': '«chosen»'}}\nSECRET_KEY = '«long»'\n"},
	{"settings.py", `password = os.environ.get("DB_PASSWORD", "«random»")`},
	{"db.go", `sql.Open("mysql", "app:«random»@tcp(db:3306)/app")`},
	{"db.ts", `const password: string = "«chosen»";`},
	{"compose.yml", "environment:\n  - POSTGRES_PASSWORD=«random»\n"},
	{"pod.yaml", "env:\n  - name: DB_PASSWORD\n    value: «chosen»\n"},
	{"k8s.yaml", "kind: Secret\ndata:\n  login: «base64»\n"},
	{"k8s.json", `{"kind": "Secret", "data": {"login": "«base64»"}}`},
	{"cluster.yaml", "users:\n- user:\n    token: «long»\n"},
	{"Dockerfile", "ENV ADMIN_PASSWORD «random»\n"},
	{"deploy.sh", "PGPASSWORD='«chosen»' psql -h db\ncurl -u anna:«random» https://example.com\n"},
	{"backup.sh", "mysqldump -u root -p«random» app\n"},
	{"login.sh", "tool login --password «chosen» --verbose\n"},
	{"init.sql", "CREATE USER app WITH PASSWORD '«chosen»';\nCREATE USER b IDENTIFIED BY '«random»';\n"},
	{"redis.conf", "requirepass «random»\n"},
	{"wpa_supplicant.conf", "network={\n  psk=\"«chosen»\"\n}\n"},
	{"wg0.conf", "[Interface]\nPrivateKey = «long»abc=\n"},
	{"users", "anna:$apr1$«hash»\n"},
	{"inventory.ini", "web ansible_host=a ansible_become_pass=«chosen» b=c\n"},
	{"api.http", "GET /a\nAuthorization: Bearer «long»\n"},
	{"api.http", "Authorization: Basic «login»\n"},
	{"notes.md", "The password is «random»\nAPI key for the shop: «long»\n"},
	{"auth.json", `{"http-basic": {"repo": {"username": "a", "password": "«word»"}}}`},
	{"jwk.json", `{"kty": "EC", "crv": "P-256", "d": "«long»abc"}`},
	{"app.conf", "jdbc:postgresql://db/app?user=app&password=«random»&ssl=true\n"},
	{"links.txt", "https://a.blob.core.windows.net/b?sv=2024-05-04&sig=«long»abc%3D\n"},
	{"hooks.txt", "https://discord.com/api/webhooks/123456789012345678/«long»«long»\n"},
	{"tests/live.yml", "password: «random»\n"},
}

func TestPasswordsInOtherFilesAreMaskedUntilPushed(t *testing.T) {
	rules := New(nil, nil)
	for _, c := range passwordsInOtherFiles {
		content, values := fill(c.content)
		for _, standing := range []Standing{Uncommitted, Committed} {
			ruling := rules.Examine(c.path, standing, []byte(content))
			sent := masked(content, ruling.Finds)
			if ruling.Rule != "" || containsAny(sent, values...) {
				t.Errorf("%s, standing %d: %+v, sent as %q", c.path, standing, ruling, sent)
			} else if v := judge(rules, c.path, sent, standing); v != (Verdict{}) {
				t.Errorf("%s: %q is found again: %+v", c.path, sent, v)
			}
		}
	}
}

func TestWhatOnlySpeaksOfPasswordsTravels(t *testing.T) {
	for _, c := range []struct{ path, content string }{
		{"compose.yml", "environment:\n  POSTGRES_PASSWORD: postgres\n  MYSQL_ROOT_PASSWORD: example\n  RABBITMQ_DEFAULT_PASS: guest\n"},
		{"compose.yml", "DATABASE_URL: postgres://app:app@db/app\nURL: mysql://root:${DB_PASSWORD}@db\nB: amqp://guest:guest@mq\n"},
		{"compose.yml", "POSTGRES_PASSWORD_FILE: /run/secrets/db_password_v2\nMINIO_ROOT_PASSWORD: minioadmin\n"},
		{"ci.yml", "password: ${{ secrets.DOCKER_PASSWORD }}\nkey: deps-v2-${{ hashFiles('go.sum') }}\n"},
		{"values.yaml", "password: \"\"\nexistingSecret: db-login-v2\nsecretKey: postgres-password\ntoken: {{ .Values.token }}\n"},
		{"secrets.yaml", "password: ENC[AES256_GCM,data:«base64»,type:str]\n"},
		{"templates/secret.yaml", "kind: Secret\ndata:\n  password: {{ .Values.password | b64enc }}\n"},
		{".github/workflows/secrets.yml", "jobs:\n  scan:\n    runs-on: ubuntu-24.04\n    steps:\n      - uses: actions/checkout@v4\n"},
		{"locales/de.json", `{"password": "Passwort", "wrong_password": "Mindestens 8 Zeichen!", "token": "Schlüssel"}`},
		{"login.py", "password = request.form['password']\nif password != password2:\n    token = sha256(password1).hexdigest()\n"},
		{"login.go", "password := os.Getenv(\"DB_PASSWORD\")\nconst passwordField = \"password1\"\nkey := ed25519PrivateKey\n"},
		{"login.js", `const passwordPattern = "^(?=.*[A-Z])(?=.*\\d).{8,}$"; form.password = "";`},
		{"login.sh", "PASSWORD=$(cat /run/secrets/db)\nmysql -p\"$PASSWORD\"\ndocker run --name mysql -p 3306:3306 mysql:8\n"},
		{"login_test.go", `login("anna", password: "«chosen»")`},
		{"package.json", `{"dependencies": {"passport": "^0.7.0", "jsonwebtoken": "9.0.2", "password-hash": "1.2.2"}}`},
		{"go.sum", "github.com/a/token v1.0.0 h1:«long»abc=\n"},
		{"yarn.lock", "js-tokens@^4.0.0:\n  integrity sha512-«long»«long»==\n"},
		{"nginx.conf", "proxy_pass http://app1:8080;\nfastcgi_pass php8:9000;\n"},
		{"terraform.tfvars", "region = \"eu-west-1\"\nkey_name = \"deploy-2024\"\n"},
		{"README.md", "Set `password: <your password>` or use https://user:password@example.com.\n"},
		{"pins.dtsi", "pins = \"sdmmc1_clk_pw0\",\n  \"gmi_a17_dat_pb0\";\nlpass: audio-controller@7708000 {\n"},
		{"auth.c", `sscanf(secret, "DHHC-1:%hhd:%u", &hash, &size);`},
		{"boot.rst", `Pass this on the command line: "video=sm712fb:0x31B"`},
		{"ciphers.h", `#define CIPHER_ID_WPA_PSK "\x00\x50\xf2\x02"`},
		{"signing.md", "Good signature with key " + random(1, "0123456789ABCDEF", 40) + "\n"},
		{"secrets/README.md", "Put one file here for each secret.\n"},
		{"secrets/store.go", "package secrets\n\nconst version = \"a1b2c3\"\n"},
	} {
		content, _ := fill(c.content)
		for _, standing := range standings {
			if v := judge(New(nil, nil), c.path, content, standing); v != (Verdict{}) {
				t.Errorf("%s with %q, standing %d: %+v", c.path, content, standing, v)
			}
		}
	}
}

func TestWhatAProjectPublishesTravelsOncePushed(t *testing.T) {
	for _, c := range []struct {
		path, content string
		travels       bool
	}{
		{"tests/.env", "BASIC=basic\nPASSWORD=password\n", true},
		{"tests/.env.local", "A='b'\n", true},
		{"spec/app/.env.production", "A=b\n", true},
		{".env.test", "DB_PASSWORD=«word»\n", true},
		{"tests/.env", "PASSWORD=«random»\n", false},
		{"tests/.env", "A=" + githubToken(), false},
		{"caddytest/.env", "A=b\n", true},
		{"latest/.env", "A=b\n", false},
		{".env", "A=b\n", false},
		{".env", "PROJECT=shop\nSECRET_KEY=changethis\nSMTP_PASSWORD=\n", true},
		{".env", "SECRET_KEY=changethis\nSMTP_PASSWORD=«word»\n", false},
		{".env", "SECRET_KEY=changethis\nMAIL=«long»\n", false},
		{".env", "SECRET_KEY=changethis\n# URL=mysql://a:«chosen»@db\n", false},
		{"web/.env.production", "VITE_API_URL=https://example.com\n", true},
		{"compose.yml", "DB_PASSWORD: «chosen»\n", true},
		{"compose.yml", "DB_PASSWORD: «random»\n", false},
		{"docker/.htpasswd", "anna:$apr1$«hash»\n", true},
		{"docs/usage.rst", ">>> decode(token=\"«long»\")\n", true},
		{"docs/usage.rst", "token=\"«long»\"\n", false},
		{"docs/usage.rst", ">>> login(\"" + githubToken() + "\")\n", false},
	} {
		content, _ := fill(c.content)
		if v := judge(New(nil, nil), c.path, content, Pushed); (v == Verdict{}) != c.travels {
			t.Errorf("pushed %s with %q: %+v", c.path, content, v)
		}
		if v := judge(New(nil, nil), c.path, content, Committed); v == (Verdict{}) {
			t.Errorf("%s with %q travels before it is pushed", c.path, content)
		}
	}
}
