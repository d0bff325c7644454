//! Real servers on a free loopback port, with their files in a folder of their own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(20);

/// A process that ends when this is dropped.
pub struct Server {
    child: Child,
    pub port: u16,
    folder: TempDir,
}

/// A port that was free a moment ago, and that no other test has been given.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        // It never listens: a process that another thread is starting holds a copy for an instant.
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let port = socket.local_addr().unwrap().as_socket().unwrap().port();
        if GIVEN.lock().unwrap().insert(port) {
            return port;
        }
    }
}

pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(10));
    }
}

/// Debian keeps servers off an ordinary user's path.
pub fn program(name: &str) -> Command {
    let in_sbin = Path::new("/usr/sbin").join(name);
    Command::new(if in_sbin.exists() { in_sbin } else { name.into() })
}

fn nginx_in(folder: &Path, port: u16, http: &str) -> Command {
    let http = http.replace("LISTEN", &format!("listen 127.0.0.1:{port}"));
    let http = http.replace("@PORT@", &port.to_string());
    let temp: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|module| format!("{module}_temp_path temp;"))
        .concat();
    // One process, so that it keeps this user's rights and ends with one signal.
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr crit;
         events {{ worker_connections 900; }}
         http {{ {temp} access_log access.log; root .;\n{http}\n}}"
    );
    fs::write(folder.join("nginx.conf"), config).unwrap();
    fs::write(folder.join("page.html"), "a page").unwrap();
    let mut command = program("nginx");
    command.arg("-p").arg(folder).arg("-c").arg(folder.join("nginx.conf"));
    command
}

/// What nginx prints with `flag`, such as `-t`, if it accepts the configuration.
pub fn nginx_says(flag: &str, folder: &Path, http: &str) -> Option<String> {
    let output = nginx_in(folder, free_port(), http).arg(flag).output().expect("nginx runs");
    output
        .status
        .success()
        .then(|| String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

impl Server {
    /// `http` is that block's content, in which `LISTEN` stands for the `listen` directive
    /// and `@PORT@` for its port.
    pub fn nginx(http: &str) -> Self {
        Self::start(Self::has_pid_file, |folder, port| nginx_in(folder, port, http))
    }

    /// nginx with a certificate for 127.0.0.1, signed by the authority in its `ca.pem`.
    pub fn nginx_with_tls(http: &str) -> Self {
        Self::start(Self::has_pid_file, |folder, port| {
            let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
            for rest in [
                "-subj /CN=authority -keyout ca.key -out ca.pem",
                "-subj /CN=lab -keyout lab.key -out lab.pem -CA ca.pem -CAkey ca.key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
            ] {
                let mut openssl = Command::new("openssl");
                openssl.args(new.split(' ')).args(rest.split_whitespace()).current_dir(folder);
                let output = openssl.output().expect("openssl runs");
                assert!(output.status.success(), "{output:?}");
            }
            let http = format!("ssl_certificate lab.pem; ssl_certificate_key lab.key; {http}");
            nginx_in(folder, port, &http)
        })
    }

    /// HAProxy with one backend, which holds these lines.
    pub fn haproxy(backend: &str) -> Self {
        let listens = |server: &Self| TcpStream::connect(("127.0.0.1", server.port)).is_ok();
        Self::start(listens, |folder, port| {
            let config = format!(
                "global\n maxconn 200\n nbthread 1\n\
                 defaults\n mode http\n timeout connect 5s\n timeout client 30s\n timeout server 30s\n\
                 frontend edge\n bind 127.0.0.1:{port}\n default_backend app\n\
                 backend app\n {backend}\n"
            );
            fs::write(folder.join("haproxy.cfg"), config).unwrap();
            let mut command = program("haproxy");
            command.args(["-db", "-f", "haproxy.cfg"]);
            command
        })
    }

    /// `herdsim serve`, which tells clients apart by `X-Client` and writes its results to `out`.
    pub fn herdsim(scenario: &str) -> Self {
        Self::herdsim_with(scenario, &[])
    }

    pub fn herdsim_with(scenario: &str, args: &[&str]) -> Self {
        let serves = |server: &Self| server.read("stderr").contains("Serving");
        Self::start(serves, |folder, port| {
            fs::write(folder.join("server.toml"), format!("duration = \"2m\"\n{scenario}"))
                .unwrap();
            let mut command = Command::new(env!("CARGO_BIN_EXE_herdsim"));
            command.args(["serve", "server.toml", "--client-header", "X-Client", "--attempts"]);
            command.args(["--out", "out", "--listen", &port.to_string()]).args(args);
            command
        })
    }

    /// Ends the process as Ctrl-C would, and waits for it.
    pub fn interrupt(&mut self) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.child.id() as libc::pid_t, libc::SIGINT) }, 0);
        wait_until("the server to end", || self.has_ended());
    }

    /// The lines of nginx's access log, once it has at least `count`: it logs after it replies.
    pub fn log(&self, count: usize) -> Vec<String> {
        let lines = || self.read("access.log").lines().map(String::from).collect::<Vec<_>>();
        wait_until("the access log", || lines().len() >= count);
        lines()
    }

    /// Tries again with another port if the process ends, since the first may have been taken.
    pub fn start(ready: impl Fn(&Self) -> bool, command: impl Fn(&Path, u16) -> Command) -> Self {
        let mut complaint = String::new();
        for _ in 0..3 {
            let (folder, port) = (TempDir::new().unwrap(), free_port());
            let file = |name| File::create(folder.path().join(name)).unwrap();
            let child = (command(folder.path(), port).current_dir(&folder).stdin(Stdio::null()))
                .stdout(file("stdout"))
                .stderr(file("stderr"))
                .spawn()
                .expect("the server is installed");
            let mut server = Self { child, port, folder };
            wait_until("a server to listen", || server.has_ended() || ready(&server));
            if !server.has_ended() {
                return server;
            }
            complaint = server.read("stderr");
        }
        panic!("the server did not start: {complaint}");
    }

    /// nginx writes it once the port is its own. A connection could reach someone else's server.
    fn has_pid_file(&self) -> bool {
        self.file("nginx.pid").exists()
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// curl, deaf to the user's settings and proxies.
pub fn curl() -> Command {
    let mut command = Command::new("curl");
    command.args(["--disable", "--silent", "--noproxy", "*", "--max-time", "60"]);
    command
}

/// Runs the cases at once, since each spends its time waiting.
pub fn in_parallel<C: Sync, R: Send>(cases: &[C], run: impl Fn(&C) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = cases.iter().map(|case| scope.spawn(|| run(case))).collect();
        threads.into_iter().map(|thread| thread.join().expect("the case passes")).collect()
    })
}
