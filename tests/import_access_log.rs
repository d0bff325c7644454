//! `import access-log`, through the real binary.

mod support;

use std::fs;

use support::{data, figure, herdsim, simulate, variant};
use tempfile::TempDir;

fn line(address: &str, second: u32, request: &str, status: u16) -> String {
    format!(
        "{address} - - [03/Mar/2026:14:05:{second:02} +0000] \"{request}\" {status} 5 \"-\" \"curl/8\"\n"
    )
}

fn get(address: &str, second: u32) -> String {
    line(address, second, "GET /api/x HTTP/1.1", 200)
}

/// The exit code, the trace and the messages.
fn import(log: impl AsRef<[u8]>, options: &[&str]) -> (i32, String, String) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a.log"), log).unwrap();
    let mut command = herdsim(folder.path());
    let output = command.args(["import", "access-log", "a.log"]).args(options).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn times(trace: &str) -> Vec<u64> {
    trace.lines().skip(1).map(|row| row.split(',').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn an_unsorted_log_with_odd_lines_gives_a_sorted_trace_and_a_count() {
    let log = [
        get("2001:db8::1", 9),
        "an error log's line\n".into(),
        get("192.0.2.1", 7).replace("14:05:07 +0000", "15:05:07 +0100"),
        line("192.0.2.9", 8, r"\x16\x03\x01", 400),
        "\n".into(),
        "x".repeat(100_000) + "\n",
        line("192.0.2.9", 8, "-", 408),
    ];
    let mut bytes = log.concat().replace('\n', "\r\n").into_bytes();
    bytes.extend(b"192.0.2.2 - - [03/Mar/2026:14:05:08 +0000] \"GET /\xff HTTP/1.0\" 503 -");
    let (_, trace, said) = import(bytes, &["--place", "start"]);
    assert_eq!(trace, "t_ms,key\n0,192.0.2.1\n1000,192.0.2.2\n2000,2001:db8::1\n");
    for words in [
        "not in the log format: 1, the first at a.log:2",
        "not an HTTP request: 2, the first at a.log:4",
        "over 64 KiB long: 1, the first at a.log:6",
        "Time 0 is 2026-03-03T14:05:07Z",
        "(see --skip-refused): 1",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
}

#[test]
fn calls_stay_within_their_second_whatever_the_order_of_lines() {
    let mut lines: Vec<String> =
        (0..4000).map(|n| get(&format!("192.0.2.{}", n % 7), n % 2)).collect();
    let trace = import(lines.concat(), &[]).1;
    let times = times(&trace);
    assert!(times.is_sorted() && times[1999] < 1000 && times[2000] >= 1000 && times[3999] < 2000);
    // Uniform: 1,000 in each half second, with a standard deviation of 22.
    assert!((900..1100).contains(&times.iter().filter(|time| **time < 500).count()));
    lines.reverse();
    assert_eq!(import(lines.concat(), &[]).1, trace);
}

#[test]
fn placing_bounds_what_a_limit_without_burst_refuses() {
    let log: String = (0..40).map(|n| get("192.0.2.1", n / 4)).collect();
    let successes = |place| {
        let folder = TempDir::new().unwrap();
        let trace = folder.path().join("trace.csv");
        fs::write(&trace, import(&log, &["--place", place]).1).unwrap();
        let mut command = herdsim(folder.path());
        command.args(["import", "nginx", "-", "--trace"]).arg(trace);
        command.write_stdin("limit_req_zone $remote_addr zone=z:1m rate=5r/s; limit_req zone=z;");
        let variant = variant(str::from_utf8(&command.output().unwrap().stdout).unwrap(), &[]);
        figure(&variant, &simulate(&variant, 1), "succeeded")
    };
    // Four a second are 250 ms apart, over the least gap of 200 ms; together, one in four passes.
    assert_eq!((successes("even"), successes("start")), (40.0, 10.0));
}

#[test]
fn logged_fractions_are_kept() {
    let log = get("192.0.2.1", 7).replace(":07 ", ":07.250 ")
        + &get("192.0.2.1", 8).replace(":08 ", ":08.004 ");
    let (_, trace, said) = import(log, &[]);
    assert_eq!(times(&trace), [250, 1004]);
    assert!(!said.contains("whole seconds"));
}

#[test]
fn options_pick_the_requests_and_the_key() {
    let forwarded = get("10.0.0.1", 3).replace('\n', " \"198.51.100.4, 10.0.0.9\"\n");
    let log = [
        get("10.0.0.1", 1),
        line("10.0.0.1", 2, "GET /logo.png HTTP/2.0", 200),
        line("10.0.0.1", 2, "GET /api/x HTTP/2.0", 429),
        forwarded,
        get("10.0.0.1", 4),
        get("10.0.0.1", 5),
    ];
    let options = "--path /api/ --skip-refused --key forwarded-for --place start \
                   --from 2026-03-03T14:05:02Z --until 2026-03-03T15:05:05+01:00";
    let (_, trace, said) = import(log.concat(), &options.split_whitespace().collect::<Vec<_>>());
    assert_eq!(trace, "t_ms,key\n0,198.51.100.4\n1000,10.0.0.1\n");
    assert!(
        said.contains("Left out by the options: 4") && said.contains("chosen key: 1"),
        "{said}"
    );
    assert!(import(log.concat(), &[]).2.contains("all calls have one address"));
}

#[test]
fn a_user_s_name_is_neither_a_formula_nor_an_escape_code() {
    let log = get("192.0.2.1", 0).replace("- -", "- =cmd|\x1b[2J");
    let trace = import(log, &["--key", "user", "--keep-keys", "--place", "start"]).1;
    assert_eq!(trace, "t_ms,key\n0,'=cmd|\u{fffd}[2J\n");
}

#[test]
fn what_is_not_a_log_is_bad_input() {
    for (log, words) in [
        (&b""[..], "no line is in the common or combined format"),
        (b"{\"remote_addr\":\"192.0.2.1\"}\n", "no line is in the common or combined format"),
        (b"\x1f\x8b\x08\x00", "cannot read a.log"),
    ] {
        let (code, trace, said) = import(log, &[]);
        assert!(code == 2 && trace.is_empty() && said.contains(words), "{said}");
    }
}

const TAIL: &str = r#""$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#;
const THREE: &str = "0,192.0.2.1 1000,192.0.2.2 2000,192.0.2.3";

/// The trace's rows on one line, with calls at the start of their second.
fn rows(log: impl AsRef<[u8]>, options: &[&str]) -> String {
    let (code, trace, said) = import(log, &[options, &["--place", "start"]].concat());
    assert!(code == 0 && !said.contains("lines left out"), "{options:?}: {said}");
    trace.lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(data("logs").join(name)).unwrap()
}

#[test]
fn each_sample_is_read_by_its_format_and_refused_without_it() {
    let paren = format!("$remote_addr ($http_x_forwarded_for) - $remote_user [$time_local] {TAIL}");
    #[rustfmt::skip]
    let cases = [
        ("alb.log", "alb", "address", "100,192.0.2.1"),
        ("cloudfront.log", "cloudfront", "address", "0,192.0.2.1"),
        ("envoy.log", "envoy", "address", "0,192.0.2.7"),
        ("envoy-k8s.log", "envoy", "address", "0,192.0.2.7 1000,192.0.2.7 2000,192.0.2.7"),
        ("haproxy.log", "haproxy", "address", "100,192.0.2.1"),
        ("nginx-json.log", r#"{"time":"$time_iso8601","remote_addr":"$remote_addr","request":"$request","status":$status}"#, "address", THREE),
        ("numeric-vhost.log", &format!("$host $remote_addr - $remote_user [$time_local] {TAIL}"), "address", "0,pc1.example.org 1000,pc2.example.org 2000,pc3.example.org"),
        ("paren-xff.log", &paren, "forwarded-for", THREE),
        ("rotated.log.gz", &paren, "forwarded-for", THREE),
        ("proxy-manager.log", r#"[$time_local] $upstream_cache_status $upstream_status $status - $request_method $scheme $host "$request_uri" [Client $remote_addr] [Length $body_bytes_sent] [Gzip $gzip_ratio] [Sent-to $server] "$http_user_agent" "$http_referer""#, "address", "0,192.0.2.1"),
        ("quoted-xff-first.log", &format!(r#""$http_x_forwarded_for" $remote_addr - $remote_user [$time_local] {TAIL}"#), "forwarded-for", "0,192.0.2.1"),
        ("time-first.log", &format!(r#"[$time_local] "$http_x_forwarded_for" $remote_addr $remote_user {TAIL}"#), "forwarded-for", THREE),
    ];
    for (name, format, key, expected) in cases {
        let options = ["--log-format", format, "--key", key, "--path", "/a", "--skip-refused"];
        assert_eq!(rows(sample(name), &options), expected, "{name}");

        let (code, trace, said) = import(sample(name), &[]);
        assert!(code == 2 && trace.is_empty(), "{name}: {said}");
        let advised = said.rsplit_once("--log-format ").unwrap().1.trim().trim_matches('\'');
        if format.contains('$') {
            // The sketch fits the log, once the user has said which address is the client's.
            let advised = advised.replace("$address1", "$remote_addr");
            let calls = rows(sample(name), &["--log-format", &advised]);
            assert_eq!(calls.split(' ').count(), expected.split(' ').count(), "{name}");
        } else {
            assert_eq!(advised, format);
        }
    }
}

#[test]
fn a_url_in_full_has_a_path_and_a_forwarded_address_may_have_a_port() {
    assert_eq!(rows(sample("absolute-url.log"), &["--path", "/api/"]), THREE);
    let keyed = rows(sample("xff-port.log"), &["--key", "forwarded-for"]);
    assert_eq!(keyed, "0,192.0.2.7 1000,192.0.2.7 2000,192.0.2.7");
}

#[test]
fn named_formats_read_the_lines_that_their_servers_write() {
    #[rustfmt::skip]
    let cases = [
        ("ingress-nginx", "address", r#"192.0.2.1 - - [01/Mar/2026:10:00:01 +0000] "GET /a HTTP/2.0" 503 7 "-" "app/1" 50 0.279 [shop-80] [] 10.0.0.5:80, 10.0.0.6:80 0, 7 0.1, 1.1 502, 503 e07"#, "0,192.0.2.1"),
        ("envoy", "address", r#"[2026-03-01T10:00:01.250Z] "GET /a HTTP/1.1" 503 UF,URX upstream_reset_before_response_started{connection_failure} - "delayed connect error: 111" 0 91 4 - "-" "app/1" "id" "shop" "10.0.0.5:80" inbound|80|| - 10.0.0.5:80 192.0.2.1:4000 - default"#, "250,192.0.2.1"),
        ("envoy", "address", r#"[2026-03-01T10:00:01.250Z] "GET /a HTTP/2" 503 UO 0 81 0 - "-" "app/1" "id" "shop" "-""#, "250,unknown"),
        ("haproxy", "address", r#"Mar  1 10:00:01 10.0.0.2 haproxy[7]: 2001:db8::1:4000 [01/Mar/2026:10:00:01.250] web~ app/<NOSRV> 0/-1/-1/-1/+0 503 +217 - - SC-- 1/1/0/0/0 0/0 {shop.test|app/1 (x)} {} "GET https://shop.test/a HTTP/2.0""#, "250,2001:db8::1"),
        ("alb", "address", r#"h2 2026-03-01T10:00:01.250641Z app/lb/50dc 2001:db8::1:4000 - -1 -1 -1 503 - 34 366 "GET https://shop.test:443/a?b=c HTTP/2.0" "app/1" - - - "Root=1" "-" "-" 0"#, "250,2001:db8::1"),
        ("cloudfront", "forwarded-for", "#Version: 1.0\n#Fields: date time\n2026-03-01\t10:00:01\tLHR1\t392\t10.0.0.9\tGET\tcdn.test\t/a\t503\t-\tapp/1\t-\t-\tError\tid==\tshop.test\thttps\t23\t0.001\t192.0.2.1\tTLSv1.3", "0,192.0.2.1"),
        ("caddy", "address", r#"{"level":"error","ts":1772359201.2509,"logger":"http.log.access.log0","request":{"remote_ip":"10.0.0.9","client_ip":"192.0.2.1","method":"GET","uri":"/a"},"user_id":"","status":503}"#, "250,192.0.2.1"),
        ("caddy", "forwarded-for", r#"{"ts":"2026-03-01T10:00:01Z","logger":"http.log.access","request":{"remote_addr":"10.0.0.9:4000","uri":"/a","headers":{"X-Forwarded-For":["192.0.2.1, 10.0.0.8"]}},"status":503}"#, "0,192.0.2.1"),
        ("traefik", "address", r#"192.0.2.1 - - [01/Mar/2026:10:00:01 +0000] "GET /a HTTP/1.1" 503 19 "-" "-" 7 "web@docker" "http://10.0.0.5:80" 3ms"#, "0,192.0.2.1"),
        ("traefik", "address", r#"{"ClientAddr":"10.0.0.9:4000","ClientHost":"192.0.2.1","DownstreamStatus":503,"OriginStatus":0,"RequestPath":"/a","StartUTC":"2026-03-01T10:00:01.250769651Z"}"#, "250,192.0.2.1"),
    ];
    for (format, key, line, expected) in cases {
        let options = ["--log-format", format, "--key", key, "--path", "/a", "--place", "start"];
        let (_, trace, said) = import(line, &options);
        assert_eq!(trace, format!("t_ms,key\n{expected}\n"), "{line}: {said}");
        assert!(said.contains("T10:00:01Z") && said.contains("--skip-refused): 1"), "{said}");
    }
}

#[test]
fn a_format_is_taken_as_it_stands_in_nginx_conf() {
    #[rustfmt::skip]
    let cases = [
        ("log_format main '$remote_addr [$time_local] ' # who's\n \"\\\"$request\\\" $status\";", r#"192.0.2.1 [01/Mar/2026:10:00:01 +0000] "GET /a HTTP/1.1" 200"#),
        (r"$time_local\t${remote_addr}\t$http_user_agent\t$request", "01/Mar/2026:10:00:01 +0000\t192.0.2.1\tan app\tGET /a HTTP/1.1"),
        ("$time_local $upstream_addr $http_user_agent $status $remote_addr $request", "01/Mar/2026:10:00:01 -0100 10.0.0.5:80, 10.0.0.6:80 : 10.0.0.7:80 an app 200 192.0.2.1 GET /a HTTP/1.1"),
        ("$msec $http_user_agent $remote_addr $request $status", "1772359201.000 an app/1.2 (x; y) 192.0.2.1 GET /a HTTP/1.1 200"),
        ("$msec, $http_x_forwarded_for, $remote_addr, $status, $request", "1772359201.000, 198.51.100.1, 10.0.0.8, 192.0.2.1, 200, GET /a HTTP/1.1"),
        ("$msec|$remote_user|$http_x_forwarded_for|$scheme://$host$uri$is_args$args", "1772359201.000||192.0.2.1, 10.0.0.8|https://shop.test/a?b"),
        (r#"log_format j escape=json '{ "t": $msec, ' '"ip": "$remote_addr", "http": { "uri": "$uri" } }';"#, r#"{"http":{"uri":"\/a"},"extra":1,"ip":"192.0.2.1","t":1772359201.0}"#),
        (r#"{"t":$msec,"up":$upstream_status,"ua":"$http_user_agent","ip":"$remote_addr","uri":"$uri"}"#, r#"{"t":1772359201.000,"up":-,"ua":"\x22","ip":"192.0.2.1","uri":"/a"}"#),
    ];
    for (format, line) in cases {
        assert_eq!(
            rows(line, &["--log-format", format, "--path", "/a"]),
            "0,192.0.2.1",
            "{format}"
        );
    }
}

#[test]
fn a_format_that_cannot_serve_says_what_it_lacks() {
    for (options, words) in [
        (&["--log-format", "%h %l %u %t"][..], "single quotes"),
        (&["--log-format", "$remote_addr $status"], "no $time_local"),
        (&["--log-format", "$msec $status"], "no $remote_addr"),
        (&["--log-format", "$msec $remote_addr", "--path", "/"], "which --path needs"),
        (&["--log-format", "$msec $remote_addr$status"], "nothing separates"),
        (&["--log-format", "alb", "--key", "forwarded-for"], "no $http_x_forwarded_for"),
        (&["--log-format", "envoy"], "--log-format combined"),
    ] {
        let (code, _, said) = import(get("192.0.2.1", 1), options);
        assert!(code == 2 && said.contains(words), "{options:?}: {said}");
    }
}

#[test]
fn the_default_finds_the_client_behind_any_prefix() {
    for (who, address) in [
        ("2001:db8::1 - -", "2001:db8::1"),
        ("shop.example:443 192.0.2.7 - ann", "192.0.2.7"),
        ("127.0.1.1:80 192.0.2.7 - -", "192.0.2.7"),
        ("Oct 10 13:55:36 web nginx[12]: 192.0.2.7 - -", "192.0.2.7"),
        ("Oct  1 13:55:36 10.0.0.2 nginx: shop.example 192.0.2.7 - -", "192.0.2.7"),
        ("2026-03-01T10:00:01.1Z stdout F 192.0.2.7 - -", "192.0.2.7"),
        ("web-1  | 192.0.2.7 - -", "192.0.2.7"),
        ("access.log.1:192.0.2.7 - -", "192.0.2.7"),
        ("192.0.2.7, 10.0.0.1 - -", "192.0.2.7"),
        ("[2001:db8::1]:5000 - -", "2001:db8::1"),
        ("  192.0.2.7  -\t- ", "192.0.2.7"),
        ("192.0.2.7 - Ann Lee", "192.0.2.7"),
        ("192.0.2.7 shop.example -", "192.0.2.7"),
        ("192.0.2.7 - [192.0.2.7] - -", "192.0.2.7"),
        ("crawler.example - -", "crawler.example"),
        ("shop.example crawler.example - -", "crawler.example"),
    ] {
        let line = format!(r#"{who} [10/Oct/2000:13:55:36 -0700] "GET /a\"b HTTP/1.1" 200 5"#);
        assert_eq!(rows(&line, &[]), format!("0,{address}"), "{who}");
    }
    let docker = serde_json::json!({ "log": get("192.0.2.7", 1), "stream": "stdout" });
    assert_eq!(rows(docker.to_string(), &[]), "0,192.0.2.7");
}

#[test]
fn of_two_addresses_the_second_is_the_client_only_if_the_first_varies_less() {
    let log = |who: fn(u32) -> String| (1..4).map(|n| get(&who(n), n)).collect::<String>();
    assert_eq!(rows(log(|n| format!("10.0.0.9 192.0.2.{n}")), &[]), THREE);
    let (code, _, said) = import(log(|n| format!("192.0.2.{n} 10.0.0.9")), &[]);
    assert!(code == 2 && said.contains("'$address1 $address2 "), "{said}");
    let sometimes_a_list =
        |n| format!("{}10.0.0.9 192.0.2.{n}", if n == 3 { "10.0.0.8, " } else { "" });
    assert_eq!(import(log(sometimes_a_list), &[]).0, 2);
}

#[test]
fn keys_that_may_be_credentials_become_labels_and_no_message_quotes_the_log() {
    let log = "1772359203 192.0.2.1 hush-b Bearer hush-b GET /?key=hush HTTP/1.1
               1772359201 192.0.2.1 hush-a Bearer hush-a GET /hush HTTP/1.1
               1772359202 192.0.2.2 - - GET / HTTP/1.1
               1772359204 192.0.2.2 hush-a Bearer hush-a GET / HTTP/1.1";
    let format = "$msec $remote_addr $token $http_authorization $request_method $request_uri";
    for key in ["$token", "$http_authorization"] {
        let options = ["--log-format", format, "--key", key];
        assert_eq!(rows(log, &options), "0,client-1 1000,192.0.2.2 2000,client-3 3000,client-1");
        assert!(!import(log, &options).2.contains("hush"));
    }
    let kept = rows(log, &["--log-format", format, "--key", "$http_authorization", "--keep-keys"]);
    assert!(kept.starts_with("0,Bearer hush-a 1000,192.0.2.2 2000,Bearer hush-b"), "{kept}");

    let line = get("192.0.2.1", 0).replace("/api/x", "/hush");
    assert_eq!(rows(line.replace("- -", "- sk_hush"), &["--key", "user"]), "0,client-1");
    assert_eq!(rows(line.replace("192.0.2.1", "sk_hush"), &[]), "0,client-1");
    let (code, _, said) = import(format!("\"hush\" [key hush] {line}"), &[]);
    assert!(code == 2 && said.contains("$request") && !said.contains("hush"), "{said}");
}

#[test]
fn gzip_members_join_and_a_cut_file_is_refused() {
    let format = ["--log-format", "$host ($remote_addr) - - [$time_local]"];
    let once = sample("rotated.log.gz");
    assert_eq!(rows(once.repeat(2), &format).split(' ').count(), 6);
    let (code, trace, said) = import(&once[..once.len() - 9], &format);
    assert!(code == 2 && trace.is_empty() && said.contains("cannot read a.log"), "{said}");
}

#[test]
fn a_line_that_fits_in_endless_ways_is_given_up() {
    let format = format!("$msec $remote_addr {}end", "$http_a ".repeat(40));
    let log = format!("1772359201 192.0.2.1 {}\n", "a ".repeat(2000));
    assert_eq!(import(log, &["--log-format", &format]).0, 2);
}

/// Each call's method and URL, as a replay would send them.
fn requests(log: impl AsRef<[u8]>, format: &str) -> Vec<String> {
    let (code, trace, said) =
        import(log, &["--log-format", format, "--keep-paths", "--keep-queries"]);
    assert!(code == 0 && !said.contains("lines left out"), "{format}: {said}");
    let rows = csv::Reader::from_reader(trace.as_bytes()).into_records().map(Result::unwrap);
    rows.map(|row| format!("{} {}", &row[2], &row[3])).collect()
}

#[test]
fn a_replay_gets_the_urls_that_were_requested() {
    let cloudfront = requests(sample("cloudfront-urls.log"), "cloudfront");
    assert_eq!(cloudfront, ["GET /search?q=shoes&page=2", "GET /files/a%20b.pdf"]);
    let sent =
        ["/a|b[1]{x}^", "/a?f[a]=1|2", r#"/a?f={"a":1}"#, "/a?x=1<2", "/a?x=`1", "/a`b", "/a\"b"];
    assert_eq!(requests(sample("haproxy-urls.log"), "haproxy"), sent.map(|it| format!("GET {it}")));
    assert_eq!(requests(sample("caddy.log"), "caddy"), ["GET /items?page=2"]);
    assert_eq!(requests(sample("traefik.json"), "traefik"), ["GET /items?page=2"]);

    let split = "$msec $remote_addr $request_method $uri $args";
    let chosen = "#Fields: date time cs-uri-query c-ip cs-method cs-uri-stem\n\
                  2026-03-04\t14:00:00\tf%5Ba%5D=1%2F2\t192.0.2.7\tPUT\t/a";
    for (log, format, expected) in [
        (
            &*line("192.0.2.1", 0, r"GET /a?\x22\xC3\xA9 HTTP/1.1", 200),
            "combined",
            "GET /a?\"%C3%A9",
        ),
        (&line("192.0.2.1", 0, r#"GET /a?\"b\\ HTTP/1.1"#, 200), "combined", r#"GET /a?"b\"#),
        (&line("192.0.2.1", 0, "GET /a b HTTP/1.1", 200), "combined", "GET /a%20b"),
        (
            &line("192.0.2.1", 0, "GET http://shop.test?a=/b HTTP/1.1", 200),
            "combined",
            "GET /?a=/b",
        ),
        ("1772359201 192.0.2.1 GET /a b=c", split, "GET /a?b=c"),
        (chosen, "cloudfront", "PUT /a?f[a]=1%2F2"),
    ] {
        assert_eq!(requests(log, format), [expected], "{log}");
    }
    let options = ["--keep-paths", "--keep-queries", "--log-format"];
    let said = import("", &[&options[..], &[split.trim_end_matches(" $args")]].concat()).2;
    assert!(said.contains("which --keep-queries needs"), "{said}");
    let cut = sample("haproxy-urls.log");
    let said = import(&cut[..cut.len() - 14], &[&options[..], &["haproxy"]].concat()).2;
    assert!(said.contains("cut short: 1"), "{said}");
}

#[test]
fn a_log_that_mixes_layouts_says_so_and_is_read_with_a_format_for_each() {
    let (code, _, said) = import(sample("mixed-layouts.log"), &[]);
    assert!(code == 2 && said.contains("mixes layouts"), "{said}");
    let advised = said.lines().filter_map(|line| line.trim().strip_prefix("--log-format "));
    let advised = advised.map(|it| it.trim_matches('\'').replace("$address2", "$remote_addr"));
    let advised: Vec<String> = advised.collect();
    let mut options = vec!["--keep-paths", "--log-format", "combined"];
    options.extend(advised.iter().flat_map(|format| ["--log-format", format]));
    assert_eq!(
        rows(sample("mixed-layouts.log"), &options),
        "0,192.0.2.1,GET,/a 1000,192.0.2.9,GET,/b 2000,192.0.2.2,GET,/c 3000,192.0.2.3,GET,/d \
         4000,192.0.2.1,GET,/e"
    );
}

#[test]
fn a_slow_request_is_placed_when_it_came_and_not_when_it_ended() {
    let log = "1772359210.500 192.0.2.1 9.250\n1772359203.000 192.0.2.2 0.000";
    let placed = rows(log, &["--log-format", "$msec $remote_addr $request_time"]);
    assert_eq!(placed, "250,192.0.2.1 2000,192.0.2.2");
    #[rustfmt::skip]
    let cases = [
        ("ingress-nginx", r#"192.0.2.1 - - [01/Mar/2026:10:00:31 +0000] "GET /a HTTP/2.0" 504 7 "-" "app/1" 50 30.001 [shop-80] []"#),
        ("alb", r#"h2 2026-03-01T10:00:31.2Z app/lb/50dc 192.0.2.1:4000 - -1 -1 -1 504 - 34 366 "GET https://shop.test:443/a HTTP/2.0" "app/1" - - - "Root=1" "-" "-" 0 2026-03-01T10:00:01.2Z "forward""#),
        ("caddy", r#"{"ts":1772359231.2,"logger":"http.log.access","request":{"client_ip":"192.0.2.1","uri":"/a"},"duration":30.0,"status":504}"#),
        // Envoy logs the start itself.
        ("envoy", r#"[2026-03-01T10:00:01.250Z] "GET /a HTTP/2" 504 UT 0 81 30000 - "192.0.2.1" "app/1" "id" "shop" "-""#),
    ];
    for (format, line) in cases {
        let said = import(line, &["--log-format", format]).2;
        assert!(said.contains("Time 0 is 2026-03-01T10:00:01Z"), "{format}: {said}");
    }
}
