//! The formats that have a name, each written as nginx's `log_format` would have it.
//!
//! A layout goes only as far as it must to be told from the others. Its second string is what a
//! line may have next. `$remote_ident` is the common format's second field, which nginx lacks.

use super::escapes::Escapes;

pub(super) struct Named {
    pub name: &'static str,
    /// In its layouts of text.
    pub escapes: Escapes,
    /// Tried in order.
    pub layouts: &'static [(&'static str, &'static str)],
}

const COMMON: &str = r#"$remote_addr $remote_ident $remote_user [$time_local] "$request" $status"#;

pub const DEFAULT: &str = "combined";

pub(super) const CLOUDFRONT: &str = "cloudfront";

pub(super) const NAMED: [Named; 8] = [
    Named {
        name: DEFAULT,
        escapes: Escapes::Backslash,
        // The last field is that of the `main` format in nginx's own nginx.conf.
        layouts: &[(
            COMMON,
            r#"$size"$http_referer" "$http_user_agent"$gap"$http_x_forwarded_for""#,
        )],
    },
    Named {
        name: "ingress-nginx",
        escapes: Escapes::Backslash,
        layouts: &[(
            COMMON,
            r#" $body_bytes_sent "$http_referer" "$http_user_agent" $request_length $request_time [$proxy_upstream_name]"#,
        )],
    },
    Named {
        name: "envoy",
        escapes: Escapes::None,
        layouts: &[
            (
                r#"[$time_iso8601] "$request" $status $flags $request_length $bytes_sent $milliseconds $upstream_time "$http_x_forwarded_for" "$http_user_agent""#,
                r#" "$request_id" "$host" "$upstream_addr""#,
            ),
            // As Istio configures it.
            (
                r#"[$time_iso8601] "$request" $status $flags $details $termination "$failure" $request_length $bytes_sent $milliseconds $upstream_time "$http_x_forwarded_for" "$http_user_agent""#,
                r#" "$request_id" "$host" "$upstream_addr" $cluster $upstream_local_addr $server_addr $remote_addr"#,
            ),
        ],
    },
    Named {
        name: "haproxy",
        escapes: Escapes::Hash,
        // HAProxy cuts a long line short, closing quote and all.
        layouts: &[(
            r#"$remote_addr:$remote_port [$time_local] $frontend $backend $timers $status $bytes_sent $counts_and_captures"$request_method $request_uri"#,
            "",
        )],
    },
    Named {
        name: "alb",
        escapes: Escapes::Backslash,
        layouts: &[(
            r#"$type $time_iso8601 $elb $remote_addr:$remote_port $upstream_addr $milliseconds $target_time $response_time $status $upstream_status $request_length $bytes_sent "$request""#,
            // The last is `request_creation_time`, which is preferred under this name.
            r#" "$http_user_agent" $cipher $protocol $group "$trace" "$domain" "$certificate" $priority $msec"#,
        )],
    },
    Named {
        name: CLOUDFRONT,
        escapes: Escapes::Percent,
        layouts: &[
            (
                "$time_iso8601\t$edge\t$bytes_sent\t$remote_addr\t$request_method\t$host\t$uri\t$status\t$http_referer\t$http_user_agent\t$args",
                "\t$http_cookie\t$result\t$request_id\t$http_host\t$scheme\t$request_length\t$request_time\t$http_x_forwarded_for",
            ),
            (
                "$time_iso8601\t$edge\t$bytes_sent\t$remote_addr\t$request_method\t$host\t$uri\t$status",
                "",
            ),
        ],
    },
    Named {
        name: "caddy",
        escapes: Escapes::None,
        layouts: &[(
            r#"{"ts": "$msec", "logger": "http.log.access$name", "status": "$status", "duration": "$request_time", "user_id": "$remote_user",
                "request": {"client_ip": "$remote_addr", "remote_ip": "$realip_remote_addr", "remote_addr": "$remote_addr",
                    "method": "$request_method", "uri": "$request_uri", "host": "$host",
                    "headers": {"X-Forwarded-For": "$http_x_forwarded_for", "User-Agent": "$http_user_agent"}}}"#,
            "",
        )],
    },
    Named {
        name: "traefik",
        escapes: Escapes::None,
        layouts: &[
            (COMMON, r#" $body_bytes_sent "$http_referer" "$http_user_agent""#),
            (
                r#"{"StartUTC": "$time_iso8601", "StartLocal": "$time_local", "DownstreamStatus": "$status",
                    "ClientHost": "$remote_addr", "ClientAddr": "$realip_remote_addr", "ClientUsername": "$remote_user",
                    "RequestMethod": "$request_method", "RequestPath": "$request_uri", "RequestHost": "$host",
                    "request_X-Forwarded-For": "$http_x_forwarded_for", "request_User-Agent": "$http_user_agent"}"#,
                "",
            ),
        ],
    },
];

/// The layout that a `#Fields:` line of CloudFront's announces, since its fields can be chosen.
pub(super) fn cloudfront_layout(line: &str) -> Option<String> {
    let fields = line.strip_prefix("#Fields:").filter(|fields| fields.contains("c-ip"))?;
    let fields = fields.replace("date time", "when").replace("date\ttime", "when");
    let variable = |field| match field {
        "when" => "$time_iso8601",
        "timestamp(ms)" | "timestamp" => "$msec",
        "c-ip" => "$remote_addr",
        "cs-method" => "$request_method",
        "cs-uri-stem" => "$uri",
        "cs-uri-query" => "$args",
        "time-taken" => "$request_time",
        "sc-status" => "$status",
        "x-forwarded-for" => "$http_x_forwarded_for",
        "x-host-header" => "$http_host",
        "cs(Host)" => "$host",
        "cs(Referer)" => "$http_referer",
        "cs(User-Agent)" => "$http_user_agent",
        "cs(Cookie)" => "$http_cookie",
        _ => "$other",
    };
    Some(fields.split_whitespace().map(variable).collect::<Vec<_>>().join("\t"))
}

pub(super) fn names() -> String {
    NAMED.map(|named| named.name).join(", ")
}
