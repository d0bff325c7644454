//! The options for speaking to a real server, as curl users know them.

use std::path::PathBuf;

use super::exit::{BadInput, notify_if_slow};
use crate::engine::live::{
    Body, CHECK_TIMEOUT, HostOverride, RequestOptions, Target, TargetOptions, TlsOptions,
};
use crate::units::Secret;

/// The longest request body.
const BODY_BYTES: u64 = 64 << 20;

/// Whether an argument names a server, and not a file.
pub fn is_url(argument: &str) -> bool {
    argument.contains("://")
}

#[derive(Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Request")]
pub struct TargetArgs {
    /// The request's method [default: GET, or POST with --body]
    #[arg(short = 'X', short_alias = 'm', long, visible_alias = "request", value_name = "METHOD")]
    method: Option<String>,
    /// A header, as "Name: value"; may be repeated. Values never reach the screen or the results
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<Secret>,
    /// The request's body, or @FILE for a file's bytes
    #[arg(
        short = 'd',
        long,
        visible_alias = "data",
        value_name = "DATA",
        allow_hyphen_values = true
    )]
    body: Option<Secret>,
    /// Trust only the authorities, or the self-signed certificate, in this PEM file
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// Do not check the server's certificate
    #[arg(short = 'k', long)]
    insecure: bool,
    /// A client certificate, as a PEM file that may also hold its key
    #[arg(short = 'E', long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// The client certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Send to this address, but keep the URL's name for Host and TLS; may be repeated
    #[arg(long, value_name = "HOST:PORT:ADDRESS")]
    resolve: Vec<HostOverride>,
    /// Speak HTTP/2; over http://, without asking first
    #[arg(long)]
    http2: bool,
}

impl TargetArgs {
    /// Resolves each URL and connects to it once, without sending a request.
    pub fn open(&self, urls: &[&str]) -> anyhow::Result<Vec<Target>> {
        let mut targets = self.resolve(urls, None)?;
        for target in &mut targets {
            notify_if_slow(&connecting(target), || target.check())?;
        }
        Ok(targets)
    }

    /// Resolves each URL. `data` is a body that was given under curl's name for it.
    pub fn resolve(&self, urls: &[&str], data: Option<&str>) -> anyhow::Result<Vec<Target>> {
        if data.is_some() && self.body.is_some() {
            return Err(BadInput("no request has a {{NAME}} for --data to fill".into()).into());
        }
        let options = TargetOptions {
            request: RequestOptions {
                method: self.method.clone(),
                headers: self.headers.clone(),
                body: self.body.as_ref().map(Secret::expose).or(data).map(body).transpose()?,
            },
            tls: TlsOptions {
                cacert: self.cacert.clone(),
                insecure: self.insecure,
                cert: self.cert.clone(),
                key: self.key.clone(),
            },
            resolve: self.resolve.clone(),
            http2: self.http2,
        };
        let parse =
            || urls.iter().map(|url| Target::new(url, &options)).collect::<Result<Vec<_>, _>>();
        let targets = notify_if_slow(&waiting("Looking up the host's address"), parse)
            .map_err(|error| BadInput(error.to_string()))?;
        // curl ignores it. Here a mistyped port would send the load to the real host.
        if !self.resolve.is_empty() && !targets.iter().any(|target| target.overridden) {
            return Err(BadInput("no --resolve has the host and port of the URL".into()).into());
        }
        Ok(targets)
    }
}

fn waiting(what: &str) -> String {
    format!("{what}, for {} s at most.", CHECK_TIMEOUT.as_secs())
}

/// What to say if a target is slow to take its first connection.
pub fn connecting(target: &Target) -> String {
    waiting(&format!("Connecting to {}", target.shown))
}

fn body(data: &str) -> Result<Body, BadInput> {
    let Some(path) = data.strip_prefix('@') else { return Ok(Body::Text(data.into())) };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| std::io::copy(&mut std::io::Read::take(file, BODY_BYTES + 1), &mut bytes));
    match read.map_err(|error| BadInput(format!("cannot read {path}: {error}")))? {
        ..=BODY_BYTES => Ok(Body::Bytes(bytes.into())),
        _ => Err(BadInput(format!("{path} is over the limit of {} MiB", BODY_BYTES >> 20))),
    }
}
