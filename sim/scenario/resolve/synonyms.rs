//! What other systems call a key, so that an error can name ours.

/// Each key, with the words that people try for it.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("rate", &["rps", "qps", "tps", "rate_limit"]),
    ("every", &["interval", "cron"]),
    ("clients", &["users", "vus"]),
    ("start", &["at"]),
    ("replicas", &["pods", "instances", "processes"]),
    ("concurrency", &["threads", "slots", "workers"]),
    ("steps", &["latency", "service_time", "work"]),
    ("memory", &["memory_limit", "ram"]),
    ("autoscale", &["hpa"]),
    ("capacity", &["max_length", "max_size", "size", "limit"]),
    ("lease", &["visibility_timeout", "ack_deadline"]),
    ("renew", &["heartbeat"]),
    ("max_deliveries", &["max_receive_count", "max_attempts", "max_retries", "retries"]),
    ("dead_letter", &["dlq"]),
    ("ttl", &["retention"]),
    ("retry.attempts", &["retries", "max_retries", "attempts", "max_attempts"]),
    ("breaker", &["circuit_breaker"]),
    ("for", &["duration"]),
    ("work", &["sleep", "wait", "time", "latency", "duration"]),
];

/// The keys that a word may stand for.
pub fn meant_by(word: &str) -> impl Iterator<Item = &'static str> {
    SYNONYMS.iter().filter(move |(_, words)| words.contains(&word)).map(|(key, _)| *key)
}
