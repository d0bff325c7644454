//! curl, httpx and the openai client, through the proxy to a real app.

use std::io::BufReader;
use std::process::{Child, Command, Stdio};

use super::Proxy;
use super::app::read_until;
use crate::assert_has;
use crate::process::Bench;

const SCENARIO: &str = "[limits]
    first = { kind = 'fail_first', attempts = 1, status = 429, retry_after = '1s' }
    quota = { kind = 'quota', key = 'client', limit = 4, window = '1h', status = 403 }";

fn python(args: &[&str]) -> Command {
    let mut python = Command::new(std::env::var_os("HERDSIM_PYTHON").unwrap_or("python3".into()));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/proxy/real_clients.py"));
    python.args(args).env("no_proxy", "*");
    python
}

struct PythonApp(Child);

impl Drop for PythonApp {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Each client gets four answers, each at its second attempt, and is then over its quota.
fn gets_answers_and_refusals(client: &str, agent: &str, over_tls: bool) {
    let bench = Bench::new(SCENARIO);
    let pem = bench.path("app.pem").display().to_string();
    let (mut app_args, mut args) = (vec!["app"], vec!["--client-header", "X-Client"]);
    if over_tls {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=app \
            -addext subjectAltName=IP:127.0.0.1";
        let mut openssl = Command::new("openssl");
        openssl.args(new.split_whitespace()).args(["-keyout", &pem, "-out", &pem]);
        assert!(openssl.output().unwrap().status.success());
        app_args.push(&pem);
        args.extend(["--cacert", &pem]);
    }
    let mut app = PythonApp(python(&app_args).stdout(Stdio::piped()).spawn().unwrap());
    let port = read_until(&mut BufReader::new(app.0.stdout.as_mut().unwrap()), "\n");
    let url = format!("{}://127.0.0.1:{}", if over_tls { "https" } else { "http" }, port.trim());
    let proxy = Proxy::start(&bench, &url, &args);
    let output = python(&[client, &format!("http://{}", proxy.address)]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (printed, results) = proxy.stop();
    // One more call tells the app that its stream has been seen.
    assert_eq!(results.counts(["succeeded", "http_other", "timeouts", "resets"]), [5, 1, 0, 0]);
    assert_has(&printed, &[agent]);
    assert!(!printed.contains("hush"));
}

#[test]
#[ignore = "needs curl and Python"]
fn curl_gets_the_apps_answers_and_the_proxys_refusals() {
    gets_answers_and_refusals("curl", "curl/", false);
}

#[test]
#[ignore = "needs curl and Python with httpx"]
fn httpx_gets_the_apps_answers_and_the_proxys_refusals() {
    gets_answers_and_refusals("httpx", "python-httpx/", false);
}

#[test]
#[ignore = "needs curl, openssl and Python with openai"]
fn openai_gets_the_answers_of_an_app_behind_tls_and_the_proxys_refusals() {
    gets_answers_and_refusals("openai", "OpenAI/Python", true);
}
