//! Policies' settings and jobs' keys, and keeping the secrets among them out of sight.

/// A policy's settings, or a job's `[policy]` table.
pub type Options = std::collections::BTreeMap<String, serde_json::Value>;

/// Whether a key's name suggests that its value is a secret.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    ["secret", "password", "token", "credential"].iter().any(|word| key.contains(word))
}

/// `options` with the texts of such keys replaced, at any depth.
pub fn masked(options: &Options) -> Options {
    use serde_json::Value;
    fn mask(value: &Value, secret: bool) -> Value {
        match value {
            Value::String(_) if secret => "***".into(),
            Value::Array(items) => items.iter().map(|item| mask(item, secret)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, it)| (key, mask(it, secret || is_secret(key)))).collect()
            }
            other => other.clone(),
        }
    }
    options.iter().map(|(key, value)| (key.clone(), mask(value, is_secret(key)))).collect()
}
