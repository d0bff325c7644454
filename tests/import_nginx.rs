//! `import nginx` on configurations as people post them. `tests/lab` checks it against nginx.

mod nginx_cases;
mod support;

use std::fs;

use support::herdsim;
use tempfile::TempDir;

const ZONE: &str = "limit_req_zone $binary_remote_addr zone=one:10m rate=5r/s;\n";

struct Imported {
    code: i32,
    text: String,
    said: String,
}

impl Imported {
    /// The value at a dotted path of the scenario, as TOML; empty if there is none.
    fn get(&self, path: &str) -> String {
        let root = toml::Value::Table(self.text.parse().unwrap());
        let value = path.split('.').try_fold(&root, |value, key| value.get(key));
        value.map(|value| value.to_string().replace('"', "")).unwrap_or_default()
    }

    #[track_caller]
    fn has(&self, settings: &[(&str, &str)]) -> &Self {
        for (path, value) in settings {
            assert_eq!(self.get(path), *value, "{path} in\n{}{}", self.text, self.said);
        }
        self
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert!(self.said.contains(words), "no `{words}` in\n{}", self.said);
        self
    }

    #[track_caller]
    fn is_refused(&self, words: &str) {
        assert_eq!((self.says(words).code, self.text.as_str()), (2, ""));
    }
}

/// Imports the first file. Whatever scenario comes of it must pass `check`.
fn import_files(files: &[(&str, impl AsRef<[u8]>)], options: &[&str]) -> Imported {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = herdsim(folder.path());
    let output = command.args(["import", "nginx", files[0].0]).args(options).output().unwrap();
    if output.status.success() {
        fs::write(folder.path().join("out.toml"), &output.stdout).unwrap();
        herdsim(folder.path()).args(["check", "out.toml"]).assert().success();
    }
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Imported {
        code: output.status.code().unwrap(),
        text: text(output.stdout),
        said: text(output.stderr),
    }
}

fn import(text: &str, options: &[&str]) -> Imported {
    import_files(&[("nginx.conf", text)], options)
}

#[test]
fn a_geo_exemption_models_outsiders_unless_told_otherwise() {
    let text = r#"geo $staff { default 0; 10.0.0.0/8 1; 2001:db8::/32 1; }
        map $staff $who { 0 $binary_remote_addr; 1 ""; }
        limit_conn_zone $who zone=slots:10m;  limit_req_zone $who zone=pace:10m rate=30r/m;
        limit_conn slots 5;  limit_req zone=pace burst=10;  limit_req_status 429;"#;
    import(text, &[])
        .has(&[("limits.pace.rate", "30/min"), ("limits.pace.key", "client")])
        .has(&[
            ("limits.pace.status", "429"),
            ("limits.slots.status", "503"),
            ("limits.slots.max", "5"),
        ])
        .says("outside any range listed")
        .says("only one of the two statuses is changed: `limit_conn` still sends 503")
        .says("the burst waits up to 20,000 ms");
    import(text, &["--var", "staff=1"]).has(&[("limits", "")]).says("its key is empty");
    import(text, &["--var", "remote_addr=10.1.0.0/16"]).has(&[("limits", "")]);
}

#[test]
fn a_ragged_paste_is_read_and_its_gaps_are_named() {
    let text = "```nginx\r\nhttp {\r\n limit_req_zone $binary_remote_addr zone=one:10m rate=120r/m;\r\n \
                ...\r\n server {\r\n ...\r\n location \"/search/\" {\r\n\u{a0}limit_req zone=one;\r\n }\r\n}\r\n}\r\n}\r\n```";
    import(text, &[])
        .has(&[("limits.one.rate", "120/min"), ("limits.one.burst", "0")])
        .says("nginx.conf:4 ...: what was left out")
        .says("nginx.conf:12 }: nginx would reject")
        .says("within 500 ms of the last is refused")
        .says("the default 503");
}

#[test]
fn two_limits_keep_their_order_keys_and_delay() {
    let text = "limit_req_zone $binary_remote_addr zone=ip:10m rate=5r/s;
        limit_req_zone $server_name zone=all:32k rate=50r/s;
        server { server_name shop; limit_req zone=ip burst=12 delay=8; limit_req zone=all burst=10;
                 limit_req_status 444; }";
    let imported = import(text, &[]);
    imported
        .has(&[
            ("limits.ip.delay", "8"),
            ("limits.all.key", "global"),
            ("limits.all.status", "444"),
        ])
        .says("9 pass at once, 4 more wait")
        .says("444 closes the connection");
    assert!(imported.text.find("[limits.ip]") < imported.text.find("[limits.all]"));
    assert!(!imported.said.contains("too small"), "one shared key fits any zone");
}

#[test]
fn a_zone_and_a_bare_location_may_be_in_separate_files() {
    let location =
        "location / { limit_req zone=one burst=20 nodelay; proxy_pass http://$server:$port; }";
    let files = [("proxy.conf", location), ("http_top.conf", ZONE)];
    import_files(&files, &["http_top.conf"])
        .has(&[("limits.one.nodelay", "true"), ("backend.count", "1")]);
    import_files(&files, &[]).is_refused("proxy.conf:1: limit_req: no `limit_req_zone`");
}

#[test]
fn a_copied_folder_is_read_through_absolute_and_wildcard_includes() {
    let main = "user www-data; events {} http { include /etc/nginx/mime.types; sendfile on;
        include /etc/nginx/conf.d/*.conf; include sites/*/site; include gone.conf; }";
    let files = [
        ("copy/nginx.conf", main),
        ("copy/mime.types", "types { text/html html; }"),
        ("copy/conf.d/zones.conf", ZONE),
        ("copy/conf.d/.zones.conf", "not a configuration"),
        ("copy/sites/a/site", "server { location / { include limit; } }"),
        ("copy/limit", "limit_req zone=one burst=3;"),
    ];
    import_files(&files, &[]).is_refused("nginx.conf:2: include: not found");
    import_files(&files, &["--ignore", "include"])
        .has(&[("limits.one.burst", "3")])
        .says("nginx.conf:2 include: not found")
        .says("read from the copy beside the file")
        .says("Ignored: sendfile, types, user");
}

#[test]
fn a_zone_that_nothing_uses_gives_a_scenario_without_limits() {
    import(&format!("{ZONE} server {{ location / {{ root /srv; }} }}"), &[])
        .has(&[("limits", "")])
        .says("no `limit_req` uses this zone")
        .says("no limit applies");
}

#[test]
fn comments_count_for_nothing_and_off_is_only_a_name() {
    let text = "limit_req_zone $binary_remote_addr zone=off:10m rate=10r/s; # per address
        location / { proxy_pass http://127.0.0.1:8080;
            # limit_req_dry_run on;
            limit_req zone=off burst=4 nodelay;# it's { strict
            limit_req_status 429; # was 444
        }";
    import(text, &[]).has(&[("limits.off.status", "429"), ("limits.off.dry_run", "")]);
}

#[test]
fn header_keys_are_per_client_and_url_keys_are_shared() {
    let text = r#"limit_req_zone "$http_authorization" zone=token:1m rate=1r/m;
        limit_req_zone $request_uri zone=url:1m rate=1r/m;
        limit_req_zone $request_uri zone=url:1m rate=9r/m;
        location ^~ /v1/ { limit_req zone=token; limit_req zone=url; limit_req_status 429;
                           error_page 429 /slow.html; }"#;
    import(text, &[])
        .has(&[
            ("limits.token.key", "client"),
            ("limits.url.key", "global"),
            ("limits.url.rate", "1/min"),
        ])
        .says("nginx does not limit an empty key")
        .says("every client is taken to ask for one URL")
        .says("a zone defined twice")
        .says("within 62,500 ms");
}

#[test]
fn what_stock_nginx_rejects_is_refused_with_its_line() {
    let with_zone = |zone| import(&format!("\nlimit_req_zone {zone}; limit_req zone=z;"), &[]);
    with_zone("$binary_remote_addr $uri zone=z:1m rate=1r/s")
        .is_refused(":2: limit_req_zone: stock nginx takes exactly one key");
    with_zone("$binary_remote_addr zone=z:1m rate=$rate").is_refused("nginx would reject `$rate`");
    import("just some words;", &[]).is_refused("not an nginx configuration");
    import("", &[]).is_refused("not an nginx configuration");
}

#[test]
fn generated_ingress_configuration_is_read_past_its_lua() {
    let text = r#"timer_resolution 100ms; http {
        init_by_lua_block { local ok = pcall(require, "x") -- don't {
        }
        geo $remote_addr $allowlist_u1 { default 0; }
        map $allowlist_u1 $limit_u1 { 0 $binary_remote_addr; 1 ""; }
        limit_req_zone $limit_u1 zone=web_rps:5m rate=10r/s;
        limit_req_zone $limit_u1 zone=web_rpm:5m rate=100r/m;
        limit_req_status 503;
        upstream upstream_balancer { server 0.0.0.1; balancer_by_lua_block { balancer.balance() } }
        server { server_name _; listen 80 default_server; location / { return 404; } }
        server { server_name web.example; listen 80; location / {
            limit_req zone=web_rps burst=50 nodelay; limit_req zone=web_rpm burst=500 nodelay;
            rewrite_by_lua_block { lua_ingress.rewrite({ ssl = true }) }
            proxy_next_upstream error timeout; proxy_next_upstream_tries 3; proxy_read_timeout 15;
            proxy_pass http://upstream_balancer; } } }"#;
    import(text, &[]).is_refused("nginx.conf:13: rewrite_by_lua_block: a script may limit");
    let imported = import(text, &["--ignore", "rewrite_by_lua_block"]);
    imported
        .has(&[
            ("limits.web_rps.burst", "50"),
            ("limits.web_rpm.rate", "100/min"),
            ("balancer.timeout", "15s"),
        ])
        .says("nginx.conf:13 --ignore: ")
        .says("coarsens the limiter's clock")
        .says("refuses with the default 503");
    assert!(imported.text.contains("replicas each keep counts"));
}

#[test]
fn templates_are_filled_from_the_command_line() {
    let text = "limit_req_zone $binary_remote_addr zone=z:1m rate=${RATE};
        server { listen ${PORT}; location / { limit_req zone=z; proxy_pass http://${APP}; } }";
    import(text, &[]).is_refused("Add --var RATE=VALUE");
    import(text, &["--var", "RATE=7r/s"]).has(&[("limits.z.rate", "7/s")]);
}

#[test]
fn each_limiter_gets_its_own_hint_from_a_map() {
    let text = r#"limit_conn_zone $binary_remote_addr zone=slots:1m;
        split_clients $request_id $jittered { 30% 5; 30% 8; * 11; }
        map "$limit_req_status:$limit_conn_status" $wait { "REJECTED:" $jittered; "PASSED:REJECTED" 1; }
        limit_req zone=one; limit_conn slots 2; add_header Retry-After $wait always;"#;
    import(&format!("{ZONE}{text}"), &[])
        .has(&[("limits.one.retry_after", "5s..11s"), ("limits.slots.retry_after", "1s")]);
}

#[test]
fn a_zone_is_too_small_for_more_clients_than_nginx_fits_in_it() {
    let text = "limit_req_zone $binary_remote_addr zone=z:1m rate=1r/s; limit_req zone=z;";
    import(text, &["--clients", "8096"]).says("too small: it holds 8,095 keys");
    assert!(!import(text, &["--clients", "8095"]).said.contains("too small"));
    import(&text.replace("1m", "32k"), &[]).says("too small: it holds 191 keys");
}

#[test]
fn a_choice_is_asked_for_and_servers_match_as_in_nginx() {
    let server = |head: &str, burst| {
        format!("server {{ {head}; location / {{ limit_req zone=one burst={burst}; }} }}\n")
    };
    let text = [
        ZONE.to_string(),
        server("server_name *.shop.example", 1),
        server("server_name api.shop.example", 2),
        server("server_name www.*", 3),
        server("server_name ~^v\\d+\\.", 4),
        server("listen [::]:8443 ssl; server_name api.shop.example", 5),
    ]
    .concat();
    import(&text, &[]).is_refused("--server '#3'  www.* on port 80");
    import(&text, &["--server", "api.shop.example"]).is_refused("several servers");
    import(&text, &["--server", "typo.example"]).is_refused("no server has that name");
    for (wanted, burst) in [
        ("API.shop.example:80", "2"),
        ("www.shop.example", "1"),
        ("www.other.example", "3"),
        ("v2.other.example", "4"),
        ("8443", "5"),
        ("#3", "3"),
    ] {
        import(&text, &["--server", wanted]).has(&[("limits.one.burst", burst)]);
    }
}

#[test]
fn a_location_can_be_named_as_it_is_written() {
    let text = format!(
        r"{ZONE} location ~ (*UTF8)\.php$ {{ limit_req zone=one burst=1; }}
        location /api/ {{ limit_req zone=one burst=2; proxy_pass http://127.0.0.1:1; }}"
    );
    import(&text, &[]).is_refused("--location 'location /api/'");
    import(&text, &["--location", "/api/x"])
        .is_refused("cannot tell whether this expression matches");
    import(&text, &["--location", "/api"]).is_refused("only redirects /api to /api/");
    import(&text, &["--location", "location /api/"])
        .has(&[("limits.one.burst", "2")])
        .says("other blocks draw");
    import(&text, &["--location", r"~ (*UTF8)\.php$"]).has(&[("limits.one.burst", "1")]);
}

#[test]
fn an_upstream_becomes_a_fleet_and_no_host_or_secret_comes_along() {
    let text = format!(
        "{ZONE} upstream pool.internal {{ least_conn; server app1.internal max_conns=8;
            server app2.internal max_conns=8; server app3.internal down; server app4.internal backup; }}
        server {{ server_name shop.internal; return 301 https://shop.internal; limit_req zone=one; }}
        server {{ listen 443 ssl; server_name shop.internal; location / {{ limit_req zone=one;
            proxy_set_header Authorization 'Bearer hunter2'; proxy_hide_header Retry-After;
            proxy_next_upstream error http_503; proxy_pass http://pool.internal/?key=hunter2; }} }}"
    );
    let imported = import_files(&[("shop.internal.conf", &text)], &[]);
    imported
        .has(&[("backend.count", "2"), ("backend.workers", "8"), ("backend.status", "502")])
        .has(&[("balancer.retry.max_attempts", "2"), ("balancer.retry.on", "[connection, 503]")])
        .says("the upstream's own Retry-After never reaches clients");
    assert!(!imported.text.contains("internal"), "{}", imported.text);
    assert!(!(imported.text + &imported.said).contains("hunter2"));
    import(&text, &["--server", "80"]).is_refused("requests end here with 301");
}

#[test]
fn only_a_server_that_is_alone_in_its_group_is_never_ejected() {
    let with = |other: &str| {
        let group = format!("upstream app {{ server 127.0.0.1:8000; {other} }}");
        let site = "server { location / { limit_req zone=one; proxy_pass http://app; } }";
        import(&format!("{ZONE} {group} {site}"), &[])
    };
    with("").has(&[("balancer.outlier", "")]);
    with("server 127.0.0.1:8001 down;").has(&[
        ("backend.count", "1"),
        ("balancer.outlier.failures", "1"),
        ("balancer.outlier.for", "10s"),
    ]);
    with("server 127.0.0.1:8001 backup;").has(&[("balancer.outlier", "")]).says("would take over");
}

#[test]
fn a_port_has_tls_if_any_server_on_it_says_so() {
    let text = format!(
        "{ZONE} server {{ listen 8443 ssl default_server; return 404; }}
        server {{ listen 8080; listen 8443; server_name a.test;
            if ($scheme = http) {{ return 302 https://a.test$request_uri; }}
            location / {{ limit_req zone=one burst=2; proxy_pass http://127.0.0.1:8000; }} }}"
    );
    import(&text, &["--server", "a.test", "--location", "/x"]).has(&[("limits.one.burst", "2")]);
    import(&text, &["--server", "a.test:8080", "--location", "/x"]).is_refused("302");
}

#[test]
fn endless_input_is_refused() {
    import("include nginx.conf;", &[]).is_refused("does a file include itself?");
    import(&"a {".repeat(100_000), &[]).is_refused("nest more than 32 deep");
    import(&"#".repeat(33 << 20), &[]).is_refused("over the limit of 32 MiB");
    import("location / { rewrite ^ /again last; }", &[]).is_refused("round in a circle");
    let circle = "map $a $b { default $a$a; } map $b $a { default $b$b; }
        limit_req_zone $a zone=z:1m rate=1r/s; limit_req zone=z;";
    import(circle, &[]).is_refused("cannot tell what $a holds");
}

#[test]
fn escape_codes_in_a_configuration_reach_no_terminal() {
    let text = format!("{ZONE} location '/\x1b[2J\n[x]' {{ limit_req zone=one; root \x1b]0; }}");
    let imported = import(&text, &[]);
    assert_eq!(imported.code, 0);
    assert!(!(imported.text + &imported.said).contains('\x1b'));
}
