//! The continual methods, by the names that `--method` knows.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    ContrastiveConfig, CplConfig, CplMiConfig, JointConfig, Method, RelataConfig, SckdConfig, Setting,
    SirusConfig,
};
use crate::{Error, Result};

macro_rules! register {
    ($($name:literal => $variant:ident($config:ty),)*) => {
        /// A method with its settings. As a table, it has the key `method` and that method's own keys.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "method")]
        #[non_exhaustive]
        pub enum MethodConfig {
            $(#[doc = concat!("`", $name, "`")] #[serde(rename = $name)] $variant($config),)*
        }

        impl MethodConfig {
            /// Every method's name. The first is the default.
            pub const NAMES: &[&str] = &[$($name),*];

            /// A method's defaults.
            pub fn new(name: &str, setting: &Setting) -> Result<Self> {
                match name {
                    $($name => Ok(Self::$variant(<$config>::defaults(setting))),)*
                    _ => Err(Error::Config(format!("method must be one of {}, not {name:?}", Self::NAMES.join(", ")))),
                }
            }

            /// The method's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                }
            }
        }

        impl Deref for MethodConfig {
            type Target = dyn Method;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$variant(config) => config,)*
                }
            }
        }
    };
}

register! {
    "relata" => Relata(RelataConfig),
    "sirus" => Sirus(SirusConfig),
    "cpl" => Cpl(CplConfig),
    "cpl-mi" => CplMi(CplMiConfig),
    "sckd" => Sckd(SckdConfig),
    "contrastive" => Contrastive(ContrastiveConfig),
    "joint" => Joint(JointConfig),
}

impl MethodConfig {
    /// Its keys and their values.
    pub(crate) fn table(&self) -> Map<String, Value> {
        serde_json::json!(self).as_object().cloned().expect("a config is a table")
    }

    /// The methods that have this key.
    pub(crate) fn having(key: &str) -> Vec<&'static str> {
        let has_key = |name: &&str| {
            Self::new(name, &Setting::default()).is_ok_and(|config| config.table().contains_key(key))
        };
        Self::NAMES.iter().copied().filter(has_key).collect()
    }
}
