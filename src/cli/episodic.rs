//! `relata episodic`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use relata::data::{Corpus, Glossary, Relation};
use relata::encoder::Tokenizer;
use relata::protocol::episodic::{
    EpisodicConfig, EpisodicEvent, EpisodicTraining, Pool, Setting, TrainedFolder, Validation,
};
use relata::report::{episodic_table, profile_table};

use super::DeviceArgument;
use super::model::{ModelArguments, find_checkpoint, note_unreadable};
use super::stderr::{Progress, Unit, say};

#[derive(Subcommand)]
pub enum Command {
    /// Train HPCL on episodes, and keep the weights that validate best
    Train(Train),
    /// Measure accuracy on random episodes
    Eval(Eval),
    /// Answer the episodes of FewRel's leaderboard, as its JSON list
    Submit(Submit),
}

#[derive(Args)]
pub struct Common {
    /// Names and descriptions [default: pid2name.json beside the data, or those given to training]
    #[arg(long, value_name = "FILE")]
    relations: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgument,
}

#[derive(Args)]
pub struct Train {
    /// Labelled sentences, such as FewRel's train_wiki.json
    train: PathBuf,
    /// Sentences of other relations, to validate on
    #[arg(long, value_name = "FILE")]
    val: PathBuf,
    /// The folder for the model; an interrupted training there goes on
    #[arg(long, value_name = "STORE")]
    out: PathBuf,
    /// Steps in all [default: 30000]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Classes an episode [default: 10]
    #[arg(long, value_name = "N")]
    way: Option<u32>,
    /// Support sentences a class [default: 1]
    #[arg(long, value_name = "K")]
    shot: Option<u32>,
    /// Decides the first weights, the episodes and dropout [default: 100]
    #[arg(long)]
    seed: Option<u32>,
    /// At the end, print where a step's time went, by op
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Eval {
    /// A folder from `episodic train`
    store: PathBuf,
    /// Labelled sentences, such as FewRel's val_wiki.json
    data: PathBuf,
    /// Classes an episode
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "5,10")]
    way: Vec<usize>,
    /// Support sentences a class
    #[arg(long, value_name = "K", value_delimiter = ',', default_value = "1,5")]
    shot: Vec<usize>,
    /// Episodes in each setting
    #[arg(long, value_name = "N", default_value = "10000")]
    episodes: usize,
    /// Decides the episodes
    #[arg(long, default_value = "100")]
    seed: u64,
    /// Print a line of JSON for each setting
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Submit {
    /// A folder from `episodic train`
    store: PathBuf,
    /// The leaderboard's input
    episodes: PathBuf,
    #[command(flatten)]
    common: Common,
}

impl Command {
    pub fn run(&self) -> Result<()> {
        let output = match self {
            Self::Train(arguments) => arguments.run(),
            Self::Eval(arguments) => arguments.run(),
            Self::Submit(arguments) => arguments.run(),
        };
        Ok(io::stdout().write_all(output?.as_bytes())?)
    }
}

impl Common {
    /// `known`, and then those of `--relations` or of the file beside `data`.
    fn relations(&self, known: &[Relation], data: &Path) -> Result<Vec<Relation>> {
        let given =
            self.relations.as_deref().map_or_else(|| Relation::read_beside(data), Relation::read_all)?;
        Ok([known, &given].concat())
    }
}

fn note_undescribed(Corpus { path, relations, .. }: &Corpus) {
    let bare: Vec<_> = relations.iter().filter(|relation| relation.description.is_empty()).collect();
    if let Some(first) = bare.first() {
        let path = path.display();
        let name = &first.name;
        let count = bare.len();
        let all = relations.len();
        say(format_args!(
            "{path}: {count} of {all} relations have only a name, such as {name:?}; --relations can describe them"
        ));
    }
}

fn read_pool(path: &Path, relations: &[Relation]) -> Result<Pool> {
    Ok(Pool::read(path, &relations.iter().cloned().collect())
        .inspect(|pool| note_undescribed(&pool.corpus))?)
}

fn encoding() -> impl Fn(usize, usize) {
    let progress = Progress::new("encoding", Unit::Named("texts"));
    move |done, all| progress.count(done, all)
}

fn note_unreadable_in(corpus: &Corpus, tokenizer: &Tokenizer) {
    note_unreadable(
        tokenizer,
        &corpus.path,
        corpus.sentences.iter().map(|(place, mention)| (*place, mention)),
    );
}

impl Train {
    fn run(&self) -> Result<String> {
        let mut overrides = self.model.overrides()?;
        for (key, value) in
            [("steps", self.steps), ("way", self.way), ("shot", self.shot), ("seed", self.seed)]
        {
            overrides.set_some(key, value);
        }
        EpisodicConfig::check(&overrides)?;
        let relations = &self.common.relations(&[], &self.train)?;
        let train = &read_pool(&self.train, relations)?;
        let validation = &read_pool(&self.val, relations)?;
        let trained: Glossary = train.corpus.relations.iter().cloned().collect();
        if let Some(Relation { id, .. }) =
            validation.corpus.relations.iter().find(|relation| trained.get(&relation.id).is_some())
        {
            say(format_args!(
                "{}: {id:?} is also a relation of training, so validation will flatter the model",
                self.val.display()
            ));
        }
        let device = self.common.device.open()?;
        let checkpoint = &find_checkpoint(&overrides)?;
        let config = &EpisodicConfig::resolve(checkpoint, &overrides)?;
        if self.profile {
            device.start_profile();
        }
        note_unreadable_in(&train.corpus, &checkpoint.tokenizer()?);
        let progress = Progress::new("training", Unit::Named("steps"));
        let summary = EpisodicTraining { config, checkpoint, train, validation, relations }.run(
            &self.out,
            &device,
            |event| match event {
                EpisodicEvent::Resumed(step) => {
                    say(format_args!("{step} of {} steps were already done", config.steps))
                }
                EpisodicEvent::Step(step) => progress.count(step, config.steps),
                EpisodicEvent::Validated(Validation { step, accuracy }) => {
                    say(format_args!("step {step}: {accuracy:.2}%"))
                }
                _ => {}
            },
        );
        drop(progress);
        if let Some(profile) = device.take_profile() {
            profile_table(&profile).lines().for_each(say);
        }
        let Validation { step, accuracy } =
            Validation::best(&summary?.validations).expect("the last step validates");
        let Setting { way, shot } = config.setting;
        Ok(format!(
            "{}: the weights of step {step}, with {accuracy:.2}% in {way}-way {shot}-shot validation\n",
            self.out.display()
        ))
    }
}

impl Eval {
    fn run(&self) -> Result<String> {
        let folder = TrainedFolder::open(&self.store)?;
        let pool = read_pool(&self.data, &self.common.relations(&folder.summary.relations, &self.data)?)?;
        let settings: Vec<_> = self
            .way
            .iter()
            .flat_map(|&way| self.shot.iter().map(move |&shot| Setting { way, shot }))
            .collect();
        settings.iter().try_for_each(|&setting| pool.check(setting, self.episodes))?;
        let device = self.common.device.open()?;
        let model = folder.load(&device, Progress::of_download().follower())?;
        note_unreadable_in(&pool.corpus, model.encoder().tokenizer());
        let texts = model.tokenize(&pool.corpus)?;
        let measured = pool.measure(&model, &texts, &settings, self.episodes, self.seed, encoding())?;
        if !self.json {
            return Ok(episodic_table(&measured));
        }
        measured.iter().map(|accuracy| Ok(serde_json::to_string(accuracy)? + "\n")).collect()
    }
}

impl Submit {
    fn run(&self) -> Result<String> {
        let folder = TrainedFolder::open(&self.store)?;
        let glossary: Glossary =
            self.common.relations(&folder.summary.relations, &self.episodes)?.into_iter().collect();
        let (corpus, sets) = Corpus::read_leaderboard(&self.episodes, &glossary)?;
        note_undescribed(&corpus);
        if sets.iter().any(|set| set.relations.contains(&None)) {
            say(format_args!(
                "{}: episodes with no `relation` list are answered from their examples alone",
                self.episodes.display()
            ));
        }
        let device = self.common.device.open()?;
        let model = folder.load(&device, Progress::of_download().follower())?;
        note_unreadable_in(&corpus, model.encoder().tokenizer());
        let texts = model.tokenize(&corpus)?;
        Ok(serde_json::to_string(&model.classify(&texts, &sets, encoding())?.concat())? + "\n")
    }
}
