//! The user's settings for package managers, as a private home gets them: with mirrors and proxies, and with no login.

use once_cell::sync::Lazy;
use regex_lite::Regex;

use super::network::Address;
use crate::text::is_secret_like;

/// A file of settings.
pub struct BuildFile {
    /// Relative to a home.
    pub path: &'static str,
    /// The variable that can name another place for it, and what to add to that variable's value.
    pub moved_by: Option<(&'static str, &'static str)>,
}

const fn file(path: &'static str) -> BuildFile {
    BuildFile { path, moved_by: None }
}

const fn movable(path: &'static str, variable: &'static str, rest: &'static str) -> BuildFile {
    BuildFile { path, moved_by: Some((variable, rest)) }
}

pub const BUILD_FILES: [BuildFile; 15] = [
    movable(".cargo/config.toml", "CARGO_HOME", "/config.toml"),
    movable(".cargo/config", "CARGO_HOME", "/config"),
    movable(".config/pip/pip.conf", "XDG_CONFIG_HOME", "/pip/pip.conf"),
    movable(".pip/pip.conf", "PIP_CONFIG_FILE", ""),
    movable(".config/uv/uv.toml", "UV_CONFIG_FILE", ""),
    movable(".config/uv/uv.toml", "XDG_CONFIG_HOME", "/uv/uv.toml"),
    movable(".config/mise/config.toml", "XDG_CONFIG_HOME", "/mise/config.toml"),
    movable(".npmrc", "NPM_CONFIG_USERCONFIG", ""),
    movable(".config/go/env", "GOENV", ""),
    movable(".gradle/gradle.properties", "GRADLE_USER_HOME", "/gradle.properties"),
    movable(".condarc", "CONDARC", ""),
    file(".yarnrc"),
    file(".yarnrc.yml"),
    file(".gemrc"),
    file(".m2/settings.xml"),
];

/// These name a folder of the user's to write to, which would be closed. Without them, the private home is used.
#[rustfmt::skip]
const FOLDERS_TO_WRITE: [&str; 9] = [
    "cache", "cache-dir", "prefix", "store-dir", "target-dir", "build-dir", "gopath", "gocache", "gomodcache",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is fixed")
}

static LOGIN_IN_URL: Lazy<Regex> = Lazy::new(|| pattern(r#"://[^\s/"']*@"#));
static KEY: Lazy<Regex> = Lazy::new(|| pattern(r#"([\w-]+)"?\s*(=|:\s|\s")"#));
static URL: Lazy<Regex> = Lazy::new(|| pattern(r#"(https?|socks5h?)://[^\s"'<>,|\\]+"#));
/// Maven keeps its logins in these, and in properties of any name. The last names a folder to write to.
static XML_LOGINS: Lazy<Regex> = Lazy::new(|| {
    pattern(r"(?s)<servers>.*?</servers>|<properties>.*?</properties>|<(password|localRepository)>.*?</\w+>")
});
static CERTIFICATES: Lazy<Regex> =
    Lazy::new(|| pattern(r#"(?m)^\s*(?:cert|cafile|cainfo|sslcainfo|ssl_verify)\s*[=:]\s*"?(/[^"\r\n]+)"#));
/// As conda has it.
static TOKEN_IN_PATH: Lazy<Regex> = Lazy::new(|| pattern(r"/t/[\w-]{20,}"));
static START_OF_WORD: Lazy<Regex> = Lazy::new(|| pattern("([a-z])([A-Z])"));
/// A line that names a proxy, or Maven's list of them. Go's "proxy" is a mirror.
static PROXY: Lazy<Regex> = Lazy::new(|| {
    pattern(r"(?im)^\s*(?:systemProp\.)?(?:https?[-_.]?)?proxy(?:host|port)?\b.*\n?|(?s:<proxies>.*?</proxies>)")
});

pub fn without_logins_in_urls(text: &str) -> String {
    TOKEN_IN_PATH.replace_all(&LOGIN_IN_URL.replace_all(text, "://"), "").into()
}

/// These formats all have one setting on a line, so a line that sets anything secret is left out whole.
pub fn without_credentials(text: &str) -> String {
    let text = without_logins_in_urls(&XML_LOGINS.replace_all(text, ""));
    let is_left_out = |line: &&str| {
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let is_wrong_key = |key: &str| {
            let key = START_OF_WORD.replace_all(key, "${1}_$2").to_lowercase();
            is_secret_like(&key) || FOLDERS_TO_WRITE.contains(&key.as_str())
        };
        is_comment || KEY.captures_iter(line).any(|found| is_wrong_key(&found[1]))
    };
    text.lines().filter(|line| !is_left_out(line)).flat_map(|line| [line, "\n"]).collect()
}

/// Whether the file may be read as it is: [`without_credentials`] would take out only comments, and none sets a secret.
pub fn is_harmless(text: &str) -> bool {
    let (comments, settings): (Vec<_>, Vec<_>) =
        text.lines().partition(|line| line.trim_start().starts_with(['#', ';']));
    let is_plain = |comment: &&str| !crate::text::sets_a_secret(comment) && without_logins_in_urls(comment) == *comment;
    without_credentials(text).lines().eq(settings) && comments.iter().all(is_plain)
}

/// A program prefers the proxy in its own settings to the one in its variables, and under bubblewrap only the latter
/// can be reached.
pub fn without_proxies(text: &str) -> String {
    PROXY.replace_all(text, "").into()
}

/// The URL of the first proxy that a file of settings names.
pub fn proxy_in(text: &str) -> Option<String> {
    PROXY.find_iter(text).find_map(|line| URL.find(line.as_str())).map(|url| url.as_str().into())
}

/// Those of all its URLs.
pub fn addresses_in(text: &str) -> Vec<Address> {
    URL.find_iter(text).filter_map(|url| Address::of_url(url.as_str())).collect()
}

/// The paths of the certificates that a file of settings names.
pub fn certificates_in(text: &str) -> Vec<String> {
    CERTIFICATES.captures_iter(text).map(|found| found[1].trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_harmless_unless_it_holds_a_login() {
        for (text, expected) in [
            ("# Quicker\n[net]\noffline = true\n", true),
            ("[registry]\ntoken = \"hunter22hunter22\"\n", false),
            ("# token = \"hunter22hunter22\"\n", false),
            ("index = \"https://ann:hunter22@crates.example\"\n", false),
        ] {
            assert_eq!(is_harmless(text), expected, "{text}");
        }
    }

    #[test]
    fn what_configures_stays_and_what_authenticates_goes() {
        for (text, expected) in [
            ("registry=https://npm.corp/\n//npm.corp/:_authToken=abc\n_auth = abc", "registry=https://npm.corp/\n"),
            ("//npm.corp/:_password=abc\n; _authToken=old\ncache=/home/ann/.npm\nfund=false", "fund=false\n"),
            ("[global]\nindex-url = https://ann:p@ss@pypi.corp/s", "[global]\nindex-url = https://pypi.corp/s\n"),
            (
                "[registries.a]\nindex = \"sparse+https://abc@a/\"\ntoken = \"abc\"",
                "[registries.a]\nindex = \"sparse+https://a/\"\n",
            ),
            ("ossrhPass=abc\nsonatypePwd=abc\ngithubPat=abc\nsigningKey=abc\nparallel=true", "parallel=true\n"),
            ("  - https://a/t/an-00000000-0000-0000-0000/team", "  - https://a/team\n"),
            ("registries.a = { index = \"https://a\", token = \"abc\" }", ""),
            (
                "npmRegistryServer: \"https://a\"\nnpmAuthToken: abc\nnpmAuthIdent: a:b",
                "npmRegistryServer: \"https://a\"\n",
            ),
            ("\"//a/:_authToken\" \"abc\"", ""),
            (
                "systemProp.https.proxyHost=a\nsystemProp.https.proxyPassword=abc\ngpr.key=abc",
                "systemProp.https.proxyHost=a\n",
            ),
            ("<a><servers>\n<server>abc</server></servers><url>https://a</url></a>", "<a><url>https://a</url></a>\n"),
        ] {
            assert_eq!(without_credentials(text), expected);
        }
    }

    #[test]
    fn a_proxy_is_told_from_a_mirror() {
        let text = "GOPROXY=https://go.corp\nhttps-proxy=http://ann:abc@proxy.corp:3128\nsystemProp.http.proxyHost=a\n";
        assert_eq!(without_proxies(text), "GOPROXY=https://go.corp\n");
        assert_eq!(proxy_in(text).as_deref(), Some("http://ann:abc@proxy.corp:3128"));
    }

    #[test]
    fn mirrors_and_certificates_are_found() {
        let text = "index = \"sparse+http://localhost:8081/a\"\nGOPROXY=https://go.corp,direct\ncafile=/my ca.pem\n";
        let addresses: Vec<_> = addresses_in(text).iter().map(Address::to_string).collect();
        assert_eq!(addresses, ["localhost:8081", "go.corp:443"]);
        assert_eq!(certificates_in(text), ["/my ca.pem"]);
    }
}
