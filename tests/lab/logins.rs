//! A login with a form, a CSRF token, a redirect and a cookie, against Django's own.

use std::fs;
use std::process::Command;

use crate::servers::Server;
use crate::support::{herdsim, read_csv};

const SCENARIO: &str = r#"
duration = "6s"
[clients.app]
count = 3
arrival = "loop"
think = "200ms"
until = "4500ms"
first_request = "form"
request = "orders"
login_again_on = [302]
[requests.form]
path = "/accounts/login/"
capture.csrf = { regex = 'name="csrfmiddlewaretoken" value="([^"]+)"' }
then = "login"
[requests.login]
path = "/accounts/login/"
body = "csrfmiddlewaretoken={{csrf}}&username={{user}}&password={{password}}"
follow_redirects = true
[requests.orders]
path = "/orders/"
"#;

#[test]
#[ignore = "needs Django"]
fn djangos_log_agrees_with_our_counts_as_its_sessions_expire() {
    let site = Server::start(
        |server| server.read("stdout").contains("ready"),
        |_, port| {
            let mut python =
                Command::new(std::env::var("HERDSIM_PYTHON").unwrap_or("python3".into()));
            python.args([
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/login_site.py"),
                &port.to_string(),
            ]);
            python
        },
    );
    fs::write(site.file("login.toml"), SCENARIO).unwrap();
    fs::write(site.file("users.csv"), "user,password\nann,ann's p&ss\nbo,bo's p&ss\ncy,cy's p&ss")
        .unwrap();
    let args = ["run", "login.toml", "--data=users.csv", "--out=out", "--target", &site.url("/")];
    let output = herdsim(&site.file("")).args(args).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 3)), "{output:?}");

    let (log, rows) = (site.read("access.log"), read_csv(&site.file("out/requests.csv")));
    let logged = |start: &str| log.lines().filter(|line| line.starts_with(start)).count();
    let ours = |kind: &str, column: &str| -> usize {
        rows.iter().find(|row| row["request"] == kind).unwrap()[column].parse().unwrap()
    };
    let (logins, expired) = (ours("login", "succeeded"), logged("GET /orders/ 302"));
    assert!(expired >= 3 && logins == 3 + expired, "{log}");
    for step in
        ["GET /accounts/login/ 200", "POST /accounts/login/ 302", "GET /accounts/profile/ 200"]
    {
        assert_eq!(logged(step), logins, "{log}");
    }
    assert_eq!(logged("GET /orders/ 200"), ours("orders", "calls"), "{log}");
    assert_eq!(log.lines().count(), 3 * logins + ours("orders", "attempts"), "{log}");
    assert!(["ann", "bo", "cy"].iter().all(|user| logged(&format!("GET /orders/ 200 {user}")) > 0));
}
