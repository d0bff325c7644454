//! Every metric, stated once. The CSV files, `[expect]`, the tables, the charts, the ranking and
//! the manual's list all come from here.

use super::cell::Cell;
use super::definition::Better::{Higher, Lower, Neither};
use super::definition::Source::{
    Calls, Generator, Health, Herd, OverNeeded, Rate, Server, Service, Tally, Trial,
};
use super::definition::Unit::{Count, Flag, Index, Millis, Multiple, PerSecond, Seconds, Share};
use super::definition::{Better, Source, Unit};
use super::service_stats::EdgeStats;
use crate::model::clients::ClientTally;
use crate::model::server::ServerTally;
use crate::units::Nanos;

/// A row is: the variant, the column's name, its label, unit, direction and source, and its meaning.
macro_rules! metrics {
    ($($topic:literal { $($id:ident $name:literal $label:literal $unit:ident $better:expr, $source:expr, $meaning:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric { $($(#[doc = $meaning] $id,)*)* }

        impl Metric {
            pub(super) const ALL: &[Self] = &[$($(Self::$id,)*)*];

            /// Its column in the CSV files.
            pub const fn name(self) -> &'static str { match self { $($(Self::$id => $name,)*)* } }
            /// What tables, charts and sentences call it.
            pub const fn label(self) -> &'static str { match self { $($(Self::$id => $label,)*)* } }
            pub fn unit(self) -> Unit { match self { $($(Self::$id => $unit,)*)* } }
            pub fn better(self) -> Better { match self { $($(Self::$id => $better,)*)* } }
            pub fn meaning(self) -> &'static str { match self { $($(Self::$id => $meaning,)*)* } }
            /// The heading under which the manual lists it.
            pub fn topic(self) -> &'static str { match self { $($(Self::$id => $topic,)*)* } }
            pub(super) fn source(self) -> Source { match self { $($(Self::$id => $source,)*)* } }
        }
    };
}

const SHARE_OF_CALLS: Better = Higher(0.005, 0.1);
const LATENCY: Better = Lower(5.0, 0.1);
const PEAK: Better = Lower(0.0, 0.25);

metrics! {
"The run" {
    Valid "valid" "valid" Flag Neither, Trial(|_, it| it.is_valid().into()),
        "False if the live generator fell behind or had errors of its own"
    Complete "complete" "complete" Flag Neither, Trial(|_, it| it.complete.into()),
        "Whether it ran for its whole duration"
    Elapsed "elapsed_s" "elapsed" Seconds Neither, Trial(|_, it| it.clients.elapsed.secs().into()),
        "How long it ran"
}
"Calls and attempts" {
    Clients "clients" "clients" Count Neither, Calls(|it| it.clients.into()),
        "Clients in the scenario"
    CallCount "calls" "calls" Count Neither, Tally(|it| it.calls),
        "All calls that came due: the sum of the next three"
    Succeeded "succeeded" "succeeded" Count Neither, Tally(|it| it.succeeded),
        "Calls that succeeded, however late"
    GaveUp "gave_up" "gave up" Count Lower(5.0, 0.25), Tally(|it| it.gave_up),
        "Calls that ended without success"
    Unfinished "unfinished" "unfinished" Count Neither, Calls(|it| it.unfinished.into()),
        "Calls that were still open at the end"
    CutOff "cut_off" "cut off" Count Neither, Calls(|it| it.cut_off.into()),
        "Unfinished calls younger than `within_s`, which could still have been on time"
    Success "success_share" "success" Share SHARE_OF_CALLS, Calls(|it| it.share_of_calls(it.tally.succeeded)),
        "`succeeded` over the calls that were not cut off"
    GaveUpShare "gave_up_share" "share that gave up" Share Lower(0.02, 0.25), Calls(|it| it.share_of_calls(it.tally.gave_up)),
        "`gave_up` over the calls that were not cut off"
    Attempts "attempts" "attempts" Count Neither, Tally(|it| it.attempts),
        "Requests that the clients sent"
    Amplification "amplification" "amplification" Multiple Lower(0.0, 0.05), Calls(|it| Cell::ratio(it.tally.attempts, it.tally.calls)),
        "`attempts` over `calls`"
    CallP50 "call_p50_ms" "call p50" Millis LATENCY, Calls(|it| it.call_latency.map(|ms| ms.p50).into()),
        "The median time from when a call was due to its success, waits included. Failed calls have no latency"
    CallP90 "call_p90_ms" "call p90" Millis LATENCY, Calls(|it| it.call_latency.map(|ms| ms.p90).into()),
        "The 90th percentile of that time"
    CallP99 "call_p99_ms" "call p99" Millis LATENCY, Calls(|it| it.call_latency.map(|ms| ms.p99).into()),
        "Its 99th percentile"
    CallMax "call_max_ms" "slowest call" Millis LATENCY, Calls(|it| it.call_latency.map(|ms| ms.max).into()),
        "Its maximum"
    LastSuccess "last_success_s" "last success" Seconds Neither, Calls(|it| it.last_success.map(Nanos::secs).into()),
        "When the last call succeeded"
    OldestOpen "oldest_open_s" "oldest open call" Seconds Lower(5.0, 0.5), Calls(|it| it.oldest_open.secs().into()),
        "The age of the oldest unfinished call"
    Fairness "fairness" "fairness" Index Higher(0.05, 0.0), Calls(|it| it.fairness.into()),
        "Jain's index of the clients' success shares, each weighed by its calls: 1 if all fare alike, 0.5 if half of the traffic gets nothing"
    UnfinishedAttempts "unfinished_attempts" "unfinished attempts" Count Neither, Calls(|it| it.unfinished_attempts.into()),
        "Attempts in flight at the end"
    Retries "retries" "retries" Count Neither, Tally(|it| it.retries),
        "Attempts after a call's first"
    Backoffs "backoffs" "backoffs" Count Neither, Tally(|it| it.backoffs),
        "Retries whose wait the backoff had a say in"
    Goodput "goodput_per_s" "goodput" PerSecond Higher(0.0, 0.05), Rate(|it| it.succeeded),
        "`succeeded` over `elapsed_s`"
}
"Failed attempts" {
    Http429 "http_429" "429" Count Neither, Tally(|it| it.http_429), "Attempts that got a 429"
    Http503 "http_503" "503" Count Neither, Tally(|it| it.http_503), "Attempts that got a 503"
    HttpOther "http_other" "other statuses" Count Neither, Tally(|it| it.http_other),
        "Attempts that got another failing status below 500"
    Http5xxOther "http_5xx_other" "other 5xx" Count Neither, Tally(|it| it.http_5xx_other),
        "Attempts that got another status from 500 up"
    Timeouts "timeouts" "timeouts" Count Neither, Tally(|it| it.timeouts),
        "Attempts with no whole reply in the time allowed"
    ConnectErrors "connect_errors" "connect errors" Count Neither, Tally(|it| it.connect_errors),
        "Attempts that could not connect"
    TlsErrors "tls_errors" "TLS errors" Count Neither, Tally(|it| it.tls_errors),
        "Attempts whose TLS handshake failed"
    Resets "resets" "resets" Count Neither, Tally(|it| it.resets),
        "Attempts whose connection closed before the reply was whole"
    ProtocolErrors "protocol_errors" "protocol errors" Count Neither, Tally(|it| it.protocol_errors),
        "Attempts whose reply was not valid HTTP"
    LocalErrors "local_errors" "local errors" Count Neither, Tally(|it| it.local_errors),
        "Attempts that the generator itself failed. They never count against the server"
    Refusals "refusals" "refusals" Count Neither, Tally(|it| it.refusals),
        "Replies that turned a request away, whatever their status"
    RefusalsWithHint "refusals_with_hint" "refusals with Retry-After" Count Neither, Tally(|it| it.refusals_with_hint),
        "Refusals that carried Retry-After"
    Throttled "throttled" "throttled attempts" Count Neither, Tally(|it| it.throttled),
        "Refusals for the client's own pace"
    ThrottledAs5xx "throttled_as_5xx" "throttled with a 5xx" Count Neither, Tally(|it| it.throttled_as_5xx),
        "Those of them that had a status from 500 up"
}
"Why calls gave up" {
    GaveUpAttempts "gave_up_attempts" "out of attempts" Count Neither, Tally(|it| it.gave_up_attempts),
        "The call had used all its attempts"
    GaveUpDeadline "gave_up_deadline" "out of time" Count Neither, Tally(|it| it.gave_up_deadline),
        "It had reached its deadline"
    GaveUpBudget "gave_up_budget" "budget spent" Count Neither, Tally(|it| it.gave_up_budget),
        "The retry budget refused its retry"
    GaveUpBreaker "gave_up_breaker" "breaker open" Count Neither, Tally(|it| it.gave_up_breaker),
        "The circuit breaker was open"
    GaveUpNotRetryable "gave_up_not_retryable" "not retryable" Count Neither, Tally(|it| it.gave_up_not_retryable),
        "The policy does not retry that outcome"
    GaveUpPayment "gave_up_payment" "payment needed" Count Neither, Tally(|it| it.gave_up_payment),
        "It met a spend limit, and the client understood that"
    GaveUpHint "gave_up_hint" "Retry-After rejected" Count Neither, Tally(|it| it.gave_up_hint),
        "The client would not wait as long as Retry-After said, or could not read it"
    GaveUpThrottle "gave_up_throttle" "client's own limit" Count Neither, Tally(|it| it.gave_up_throttle),
        "The client's throttle or in-flight cap stopped it"
    GaveUpLocal "gave_up_local" "generator error" Count Neither, Tally(|it| it.gave_up_local),
        "The generator itself failed"
}
"Health columns" {
    Harm "harm_share" "harm" Share Lower(0.001, 0.1), Calls(|it| it.harm.and_then(|harm| harm.share()).into()),
        "The mean [harm](#harm) of the judged calls that were not cut off. For the run, it is weighed by priority"
    LastTenthHarm "last_tenth_harm_share" "harm in the last tenth" Share Lower(0.001, 0.1), Calls(|it| it.last_tenth_harm.and_then(|harm| harm.share()).into()),
        "The same for the calls that came due in the last tenth of the run, moved back by `within_s` so that all have had their time, without duplicate effects"
    Within "within_s" "on time within" Seconds Neither, Calls(|it| it.within.map(Nanos::secs).into()),
        "How soon a call had to succeed to be on time. For the run, the longest of the judged groups'"
    OnTime "on_time_share" "on time" Share SHARE_OF_CALLS, Calls(|it| it.on_time.map(|calls| it.share_of_calls(calls)).into()),
        "Calls that were on time, over the calls that were not cut off"
    Recovered "recovered" "recovered" Flag Higher(0.1, 0.0), Health(|it| it.recovered().into()),
        "Whether the group was healthy at the end. For the run, whether every judged group was"
    RecoveryTime "recovery_s" "recovery time" Seconds Lower(1.0, 0.1), Health(|it| it.recovery_time.map(Nanos::secs).into()),
        "How long recovery took: 0 if there was no breach to recover from, and empty if it did not recover"
    SlowestRecovery "slowest_recovery_s" "slowest recovery" Seconds Lower(1.0, 0.1), Health(|it| it.slowest_recovery.map(Nanos::secs).into()),
        "The same, or the time after an earlier fault if that was longer"
    Recurrences "recurrences" "times that trouble came" Count Neither, Health(|it| it.recurrences.into()),
        "How many times trouble came, where it keeps coming back. Otherwise empty"
    Unhealthy "unhealthy_s" "unhealthy time" Seconds Lower(1.0, 0.1), Health(|it| it.unhealthy_seconds.into()),
        "Whole seconds in which a breaching call failed or was overdue, or the group was stuck"
    FallingBehind "falling_behind" "falling behind" Flag Lower(0.1, 0.0), Health(|it| it.falling_behind.into()),
        "Whether many calls were open at the end, and their wait, by Little's law, had grown by half since half time and was still rising"
}
"Connected clients" {
    Disconnects "disconnects" "disconnects" Count Neither, Calls(|it| it.connections.map(|it| it.disconnects).into()),
        "Times that a connected client lost its connection"
    Stranded "stranded" "stranded" Count Lower(0.5, 0.1), Calls(|it| it.connections.map(|it| it.stranded).into()),
        "Clients that gave up reconnecting, and so stay offline"
    Offline "offline_s" "time offline" Seconds Lower(1.0, 0.1), Calls(|it| it.connections.map(|it| it.offline_s).into()),
        "The time without a connection up to the end of the run, summed over clients"
    MeanOffline "mean_offline_s" "time offline per client" Seconds Lower(0.1, 0.1), Calls(|it| it.connections.map(|it| Cell::quotient(it.offline_s, it.clients as f64)).into()),
        "`offline_s` over the clients"
    ConnectedShare "connected_share" "connected" Share SHARE_OF_CALLS, Calls(|it| it.connections.map(|it| Cell::ratio(it.connected, it.clients)).into()),
        "The clients that held a connection at the end"
    ConnectionSkew "connection_skew" "connection skew" Multiple Lower(0.0, 0.25), Server(|it| it.connection_skew.into()),
        "The most connections on one instance at the end, over the mean"
}
"The herd" {
    PeakAttempts "peak_attempts_per_s" "peak attempts" PerSecond PEAK, Trial(|plan, it| plan.per_second(it.clients.peak_attempts).into()),
        "The rate in the bin with the most attempts. A finer `bin` gives higher peaks"
    PeakRetries "peak_retries_per_s" "peak retries" PerSecond PEAK, Trial(|plan, it| plan.per_second(it.clients.peak_retries).into()),
        "The same for retries"
    Capacity "capacity_per_s" "capacity" PerSecond Neither,
        Trial(|plan, it| it.server.as_ref().and(plan.graph.bottleneck.as_ref()).map(|it| it.calls_per_second).into()),
        "The calls a second that the bottleneck allows at the start, under the clients' mix"
    PeakLoad "peak_load" "peak load" Multiple PEAK, Trial(|_, it| it.peak_load().into()),
        "The most that a bin's requests came to at any service or limit, as a multiple of its capacity"
    Waves "waves" "waves" Count Lower(1.5, 0.25), Herd(|it| it.waves.into()),
        "How many waves there were"
    WavePeriod "wave_period_s" "time between waves" Seconds Neither, Herd(|it| it.wave_period.map(Nanos::secs).into()),
        "The median time between their centres, if over half of the gaps are within 10% of it"
    WaveHeight "wave_height_per_s" "typical wave's peak" PerSecond Neither, Herd(|it| it.wave_height.into()),
        "The median of the waves' peak rates"
    BackendAmplification "backend_amplification" "amplification at the backend" Multiple Lower(0.0, 0.1),
        Trial(|_, it| it.server.as_ref().map(|server| Cell::ratio(server.totals.tally.backend_attempts, it.clients.all.tally.calls)).into()),
        "`backend_attempts` over `calls`, so the retries of hops and the balancer count"
    OptionalLost "optional_lost_share" "optional calls lost" Share Lower(0.005, 0.1),
        Trial(|plan, it| it.server.as_ref().and_then(|server| EdgeStats::optional_lost(&plan.graph, &server.edges)).into()),
        "The share of calls that failed along an edge with `on_failure = \"ignore\"`, for the worst such edge"
    WastedShare "wasted_share" "wasted work" Share Lower(0.02, 0.25), Server(|it| Cell::quotient(it.totals.work.wasted, it.busy())),
        "`wasted_work_s` as a share of all work done"
    IdleShare "idle_share" "idle workers" Share Neither, Server(|it| it.idle_share().into()),
        "The share of worker time that the busiest service left unused"
    IdleWhileWaiting "idle_while_waiting_share" "capacity unused during backoff" Share Neither, Herd(|it| it.idle_while_waiting.into()),
        "The share of capacity left unused in the bins in which calls were waiting to retry"
}
"Monitoring" {
    Availability "availability_share" "availability" Share Higher(0.001, 0.1), Trial(|plan, it| it.clients.all.availability(plan.rules)),
        "Attempts that did not end in a 5xx, a timeout or a connection error. A 429 does not lower it"
    ErrorShare "error_share" "all failures" Share Lower(0.005, 0.1), Calls(|it| it.share_of_attempts(it.tally.failed())),
        "Attempts that failed in any way, 429s included"
    ThrottledShare "throttled_share" "throttled" Share Neither, Calls(|it| it.share_of_attempts(it.tally.throttled)),
        "Attempts that were `throttled`"
    HintedShare "hinted_share" "refusals with Retry-After" Share Neither, Calls(|it| Cell::ratio(it.tally.refusals_with_hint, it.tally.refusals)),
        "Refusals that reached the client with Retry-After"
    Peak5xx "peak_5xx_share" "5xx in worst minute" Share Lower(0.005, 0.1), Trial(|_, it| it.alert.map(|alert| alert.peak_5xx).into()),
        "The share of 5xx in the worst minute, or in all of a shorter run"
    PeakUnavailable "peak_unavailable_share" "unavailable in worst minute" Share Lower(0.005, 0.1), Trial(|_, it| it.alert.map(|alert| alert.share).into()),
        "The same for 5xx, timeouts and connection errors together"
    Paged "paged" "paged" Flag Neither, Trial(|_, it| it.alert.map(|alert| alert.paged()).into()),
        "Whether that is over 1%"
    HealthyWhenPaged "healthy_when_paged" "backend healthy then" Flag Neither,
        Trial(|_, it| it.alert.filter(|alert| alert.paged()).and_then(|alert| alert.backend_healthy).into()),
        "Whether in that minute every instance was up, passing checks and not stalled, and they failed, refused or were too late for at most 1% of their requests"
}
"The server" {
    Received "received" "received" Count Neither, Source::ServerTally(|it| it.received),
        "Attempts that came from clients"
    OriginAttempts "origin_attempts" "attempts at the origin" Count Neither, Source::ServerTally(|it| it.origin_attempts),
        "Attempts that got past the hops, their retries included"
    BackendAttempts "backend_attempts" "attempts at the backend" Count Neither, Source::ServerTally(|it| it.backend_attempts),
        "Attempts that the balancer sent to an instance of the backend"
    Served "served" "served" Count Neither, Source::ServerTally(|it| it.served),
        "Requests that the backend worked on to the end"
    ServedAbandoned "served_abandoned" "served too late" Count Neither, Source::ServerTally(|it| it.served_abandoned),
        "Those of them whose client had left"
    DuplicateEffects "duplicate_effects" "duplicate effects" Count Lower(0.5, 0.25), Source::ServerTally(|it| it.duplicate_effects),
        "Times that a call's work was done again"
    Replayed "replayed" "replayed" Count Neither, Source::ServerTally(|it| it.replayed),
        "Repeats that an idempotency key made harmless"
    QueueFull "queue_full" "queue full" Count Neither, Source::ServerTally(|it| it.queue_full),
        "Requests that an instance refused at once"
    QueueTimeouts "queue_timeouts" "queue timeouts" Count Neither, Source::ServerTally(|it| it.queue_timeouts),
        "Requests that an instance refused after they had waited"
    Shed "shed" "shed" Count Neither, Source::ServerTally(|it| it.shed),
        "Requests that the balancer shed"
    NoBackend "no_backend" "no backend" Count Neither, Source::ServerTally(|it| it.no_backend),
        "Requests for which the balancer had no healthy instance"
    Crashes "crashes" "crashes" Count Neither, Source::ServerTally(|it| it.crashes),
        "Times that an instance crashed or was killed"
    LivenessRestarts "liveness_restarts" "liveness restarts" Count Neither, Source::ServerTally(|it| it.liveness_restarts),
        "Those of them that failed checks led to"
    Ejections "ejections" "ejections" Count Neither, Source::ServerTally(|it| it.ejections),
        "Times that failed requests took an instance out of the balancer"
    Delayed "delayed" "delayed" Count Neither, Source::ServerTally(|it| it.delayed),
        "Requests that nginx made wait"
    DryRunRefusals "dry_run_refusals" "dry-run refusals" Count Neither, Source::ServerTally(|it| it.dry_run_refusals),
        "Requests that a dry run would have refused"
    Evictions "evictions" "zone evictions" Count Neither, Source::ServerTally(|it| it.evictions),
        "New keys that met a full zone"
    CacheHits "cache_hits" "cache hits" Count Neither, Source::ServerTally(|it| it.cache_hits),
        "Lookups that a cache answered"
    CacheMisses "cache_misses" "cache misses" Count Neither, Source::ServerTally(|it| it.cache_misses),
        "Lookups that led to a load"
    CacheCoalesced "cache_coalesced" "coalesced" Count Neither, Source::ServerTally(|it| it.cache_coalesced),
        "Lookups that waited for another request's load"
    CacheStale "cache_stale" "served stale" Count Neither, Source::ServerTally(|it| it.cache_stale),
        "Lookups that were given an expired value"
    PeakBacklog "peak_backlog" "peak backlog" Count Neither, Server(|it| u64::from(it.peak_backlog).into()),
        "The most requests that the backend held at the end of a bin"
    UsefulWork "useful_work_s" "useful work" Seconds Neither, Server(|it| it.totals.work.useful.into()),
        "Worker time spent on successes that a client was waiting for"
    WastedWork "wasted_work_s" "wasted worker time" Seconds Neither, Server(|it| it.totals.work.wasted.into()),
        "Worker time spent on requests whose client had left, or whose instance died"
    OverheadWork "overhead_work_s" "overhead work" Seconds Neither, Server(|it| it.totals.work.overhead.into()),
        "Worker time spent on errors, refusals, and the connections of clients that stayed"
    IdleWork "idle_work_s" "idle worker time" Seconds Neither, Server(|it| it.totals.work.idle.into()),
        "Worker time left unused. Empty with unlimited workers"
}
"The live generator" {
    Lateness "lateness_p99_ms" "send lateness p99" Millis Neither, Generator(|it| it.lateness_p99_ms.into()),
        "From when a send was due to when it left"
    ServerLag "server_lag_p99_ms" "server lag p99" Millis Neither,
        Trial(|_, it| it.server.as_ref().and(it.generator.as_ref()).map(|it| it.server_lag_p99_ms).into()),
        "How late the built-in server's timers fired"
    ConnectP99 "connect_p99_ms" "connect p99" Millis Neither, Generator(|it| it.connect_p99_ms.into()),
        "The time to connect, with any TLS and HTTP/2 handshakes"
    ListenOverflows "listen_overflows" "listen overflows" Count Neither, Generator(|it| it.listen_overflows.into()),
        "Connections that a full listen queue dropped"
    ConnectionsOpened "connections_opened" "connections opened" Count Neither, Generator(|it| it.connections_opened.into()),
        "Connections that were made"
    Resent "resent" "resent" Count Neither, Generator(|it| it.resent.into()),
        "Requests sent again within one attempt, because a kept-alive connection was closing or an HTTP/2 server had not processed them"
}
"Service columns" {
    ServiceReceived "received" "received" Count Lower(5.0, 0.1), Service(|it| it.tally.received.into()),
        "Requests that reached it: the sum of the next four, and those still in it"
    ServiceSucceeded "succeeded" "succeeded" Count Neither, Service(|it| it.tally.succeeded.into()),
        "Requests whose direct caller got a success"
    ServiceRefused "refused" "refused" Count Neither, Service(|it| it.tally.refused.into()),
        "Requests that it turned away, or whose refusal by a dependency it passed on"
    ServiceFailed "failed" "failed" Count Neither, Service(|it| it.tally.failed.into()),
        "Requests that it answered with another failure"
    ServiceAbandoned "abandoned" "abandoned" Count Neither, Service(|it| it.tally.abandoned.into()),
        "Requests whose direct caller left before the reply"
    ServiceAmplification "amplification" "amplification" Multiple Lower(0.0, 0.1), OverNeeded(|it| it.tally.received),
        "`received` over the requests that the clients' calls needed of it, were nothing retried or refused"
    BusyShare "busy_share" "busy" Share Neither, Service(|it| it.share_of_workers(it.time.busy)),
        "`busy_s` over `worker_s`"
    BlockedShare "blocked_share" "waiting" Share Neither, Service(|it| it.share_of_workers(it.time.blocked)),
        "`blocked_s` over `worker_s`"
    ServiceWastedShare "wasted_share" "wasted work" Share Neither, Service(|it| it.wasted_share()),
        "`wasted_work_s` as a share of all its own work"
    ServiceBacklog "peak_backlog" "peak backlog" Count Neither, Service(|it| u64::from(it.peak_backlog).into()),
        "The most requests that it held at the end of a bin: in work, waiting for a dependency, or queued"
    QueueP99 "queue_p99_ms" "queue p99" Millis Neither, Service(|it| it.queue_p99_ms.into()),
        "The 99th percentile of the wait for a worker. A wait that had not ended counts as far as it had gone"
    PeakInstances "peak_instances" "peak instances" Count Neither, Service(|it| u64::from(it.peak_instances).into()),
        "The most instances that were up at the end of a bin"
    BusyTime "busy_s" "busy time" Seconds Neither, Service(|it| it.time.busy.into()),
        "Worker time spent on the service's own work"
    BlockedTime "blocked_s" "waiting time" Seconds Neither, Service(|it| it.time.blocked.into()),
        "Worker time spent waiting for a dependency, or for a connection to one"
    WorkerTime "worker_s" "worker time" Seconds Neither, Service(|it| it.time.provisioned.into()),
        "All worker time of the instances that were up. Empty with unlimited workers"
    FleetTime "fleet_worker_s" "fleet's worker time" Seconds Lower(0.0, 0.1), Service(|it| it.fleet_time.into()),
        "The same with the instances that were down, starting or added by a `surge`, as it is paid for"
    ServiceUseful "useful_work_s" "useful work" Seconds Neither, Service(|it| it.work.useful.into()),
        "Its own work on successes that every caller, up to the client, was waiting for. Work counts when its request ends"
    ServiceWasted "wasted_work_s" "wasted worker time" Seconds Neither, Service(|it| it.work.wasted.into()),
        "Its own work on requests of which any caller had left, or whose instance died"
    ServiceOverhead "overhead_work_s" "overhead work" Seconds Neither, Service(|it| it.work.overhead.into()),
        "Its own work on errors, refusals and connections"
}
}

const _: () = assert!(
    all_listed(ClientTally::NAMES) && all_listed(ServerTally::NAMES),
    "a counter has no row in the table of metrics"
);

const fn all_listed(mut counters: &[&str]) -> bool {
    while let [counter, rest @ ..] = counters {
        let mut at = 0;
        while !Metric::ALL[at].name().as_bytes().eq_ignore_ascii_case(counter.as_bytes()) {
            at += 1;
            if at == Metric::ALL.len() {
                return false;
            }
        }
        counters = rest;
    }
    true
}
