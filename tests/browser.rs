//! The report in a real browser. `CHROMIUM` names the program if it is not `chromium` on the path.
#![cfg(unix)]

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;

/// Run after the page has loaded. It leaves its findings in the title.
const INSPECT: &str = r#"<script>onload = () => {
  const faults = [], box = element => element.getBoundingClientRect();
  const charts = [...document.querySelectorAll('svg')];
  for (const chart of charts) {
    const texts = [...chart.querySelectorAll('text')], boxes = texts.map(box), edge = box(chart);
    boxes.forEach((a, i) => {
      if (a.left < edge.left - 1 || a.right > edge.right + 1) faults.push('cut ' + texts[i].textContent);
      boxes.slice(0, i).forEach((b, j) => {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 1 && down > 2) faults.push(texts[i].textContent + ' over ' + texts[j].textContent);
      });
    });
  }
  if (!charts.length) faults.push('no charts');
  if (box(document.querySelector('.verdict')).bottom > 600) faults.push('verdict below the fold');
  if (document.documentElement.scrollWidth > innerWidth) faults.push('too wide');
  document.title = 'faults: [' + faults + ']';
}</script>"#;

/// The page as Chromium built it, and what it wrote to the console.
fn load(page: &Path) -> (String, String) {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--enable-logging=stderr", "--window-size=1200,800", "--dump-dom"])
        .arg(format!("--user-data-dir={}", profile.path().display()));
    // SAFETY: `geteuid` takes nothing and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        // Chromium will not start as root with its sandbox on.
        chromium.arg("--no-sandbox");
    }
    let output = chromium.arg(page).output().expect("chromium starts");
    assert!(output.status.success(), "{output:?}");
    let log = String::from_utf8_lossy(&output.stderr);
    let console = log.lines().filter(|line| line.contains("CONSOLE")).collect();
    (String::from_utf8_lossy(&output.stdout).into(), console)
}

fn report(folder: &Path, command: &str) -> String {
    let out = tempfile::tempdir_in(folder).unwrap();
    support::herdsim(folder)
        .args(command.split(' '))
        .arg("--out")
        .arg(out.path())
        .assert()
        .success();
    fs::read_to_string(out.path().join("report.html")).unwrap()
}

#[test]
#[ignore = "needs chromium"]
fn the_page_loads_with_no_errors_and_no_requests() {
    let folder = tempfile::tempdir().unwrap();
    let (html, page) =
        (report(folder.path(), "sim fixed-vs-jittered"), folder.path().join("page.html"));
    // The page's own policy blocks any request and logs it, as the added image shows.
    for (added, complains) in [("", false), ("<img src=\"absent.png\">", true)] {
        fs::write(&page, html.replace("</body>", &format!("{added}</body>"))).unwrap();
        let (dom, log) = load(&page);
        assert!(dom.contains("Best") && dom.contains("<svg"), "{log}");
        assert_eq!(!log.is_empty(), complains, "{log}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn no_text_overlaps_and_the_verdict_is_on_the_first_screen() {
    let folder = tempfile::tempdir().unwrap();
    for command in [
        "sim degraded-fleet",
        "sim six-states",
        "sweep nginx-burst-delay --vary backend.service=1ms..90ms",
    ] {
        let html = report(folder.path(), command).replace("default-src 'none';", "");
        let page = folder.path().join("page.html");
        fs::write(&page, html + INSPECT).unwrap();
        let (dom, log) = load(&page);
        let title = dom.lines().find(|line| line.contains("<title>"));
        assert_eq!(title, Some("<title>faults: []</title>"), "{command}: {log}");
    }
}
