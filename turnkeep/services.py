"""Builds the services behind one `Memory`. Each is given its collaborators by name."""

import os
from datetime import timedelta
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from langchain_core.embeddings import Embeddings
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from turnkeep.archive.health import Health
from turnkeep.archive.intake import Intake
from turnkeep.archive.late_indexing import LateIndexing
from turnkeep.archive.prepared_summary import SummaryPreparer
from turnkeep.archive.reader import ArchiveReader
from turnkeep.archive.reconcile import Reconciler
from turnkeep.archive.summarizer import Summarizer
from turnkeep.archive.writer import TranscriptWriter
from turnkeep.backlog import Backlog, Lane
from turnkeep.forgetting.asides import set_aside
from turnkeep.forgetting.eraser import Eraser, Resumption
from turnkeep.forgetting.expiry import Catalog, Expiry
from turnkeep.forgetting.purge import Purger
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.learning.extraction import Extraction
from turnkeep.learning.learner import Learner
from turnkeep.learning.records import LearnedRecords
from turnkeep.models.embeddings import Embedder, open_embedder
from turnkeep.models.local_embeddings import LocalEmbedder
from turnkeep.policy import DEFAULT_POLICY
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.settings import Settings
from turnkeep.stores.archive import Archive
from turnkeep.stores.census import Census
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.keyvalue import KeyValueStore
from turnkeep.stores.leases import Leases
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.opening import open_database, open_vectors
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import VectorIndex
from turnkeep.transfer.export import Exporter
from turnkeep.transfer.importer import Importer
from turnkeep.transfer.merging import Merger
from turnkeep.transfer.restore import Restorer
from turnkeep.turn.agent import MemoryModels, checked_model
from turnkeep.turn.checkpointer import Checkpointer, owner_in_checkpoints
from turnkeep.turn.context import ContextFinder
from turnkeep.turn.held_thread import HeldThread, NestedThread
from turnkeep.turn.identity import Place
from turnkeep.turn.turn import Turn

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


class Services:
    """The arguments are `Memory`'s, already checked."""

    def __init__(
        self,
        url: str | os.PathLike[str] | None,
        *,
        embeddings: Embeddings | EllipsisType | None,
        vector_index: str | None,
        keep_checkpoints: int,
        thread_ttl: timedelta | None,
        fact_ttl: timedelta | None,
        checkpointer: BaseCheckpointSaver[Any] | None,
        store: BaseStore | None,
        purge_within: timedelta | None,
        memory_model: "BaseChatModel | None",
        workers: int,
        learn_within: timedelta,
    ) -> None:
        self.memory_model, self.models = checked_model(memory_model, "memory_model"), MemoryModels()
        settings = Settings.load()
        self.db = db = open_database(settings.database if url is None else url)
        try:
            embedder = open_embedder(embeddings, settings)
            vectors = open_vectors(db, vector_index or settings.vector_index, embedder.space if embedder else None)
            self._build_archive(embedder, vectors, store, Checkpoints(db, keep_checkpoints, checkpointer), learn_within)
            self._build_upkeep(thread_ttl, fact_ttl, purge_within)
            self._build_backlog(workers, embeds_locally=isinstance(embedder, LocalEmbedder))
            self._build_turns(keep_checkpoints, checkpointer)
            self._build_transfer()
        except BaseException:
            db.close()
            raise

    def flush(self) -> bool:
        return all([self.backlog.flush(), self.purger.flush()])

    def close(self) -> None:
        self.backlog.close()
        self.learner.readers.close()
        if self.vector_upkeep:
            self.vector_upkeep.close()
        self.purger.close()
        self.leases.close()
        self.db.close()

    def _build_archive(
        self,
        embedder: Embedder | None,
        vectors: VectorIndex,
        store: BaseStore | None,
        checkpoints: Checkpoints,
        learn_within: timedelta,
    ) -> None:
        db, self.checkpoints = self.db, checkpoints
        self.threads = threads = Threads(db, partial(owner_in_checkpoints, checkpoints))
        self.archive = archive = Archive(db)
        self.leases = Leases(db)
        self.store = store or KeyValueStore(db)
        self.recaller = recaller = Recaller(db, embedder, vectors)
        self.vector_upkeep = VectorUpkeep(vectors) if isinstance(vectors, MilvusVectors) else None
        if self.vector_upkeep and embedder:
            self.vector_upkeep.try_now()
        model = self.models.of(self.memory_model, DEFAULT_POLICY) if self.memory_model else None
        self.learner = learner = Learner(db, self.store, recaller, model)
        self.writer = writer = TranscriptWriter(threads=threads, archive=archive, recaller=recaller, learner=learner)
        self.reader = ArchiveReader(threads=threads, archive=archive, writer=writer, learner=learner)
        self.census = Census(db, recaller.job.queue if recaller.job else None)
        self.health = Health(
            db=db,
            threads=threads,
            archive=archive,
            census=self.census,
            queue=learner.queue,
            recaller=recaller,
            writer=writer,
        )
        self.extraction = Extraction(
            db=db,
            threads=threads,
            archive=archive,
            learner=learner,
            recaller=recaller,
            set_aside=partial(set_aside, threads=threads, archive=archive, writer=writer),
            within=learn_within.total_seconds(),
        )
        self.finder = ContextFinder(
            store=self.store,
            learner=learner,
            extraction=self.extraction,
            recaller=recaller,
            may_wait=not isinstance(embedder, LocalEmbedder | None),
        )
        self.late_indexing = LateIndexing(
            db=db, threads=threads, archive=archive, writer=writer, recaller=recaller, learner=learner
        )

    def _build_upkeep(
        self, thread_ttl: timedelta | None, fact_ttl: timedelta | None, purge_within: timedelta | None
    ) -> None:
        self.purger = Purger(self.db, purge_within)
        self.pending = PendingRedactions(self.leases)
        self.eraser = Eraser(
            db=self.db,
            threads=self.threads,
            archive=self.archive,
            leases=self.leases,
            writer=self.writer,
            recaller=self.recaller,
            learner=self.learner,
            store=self.store,
            checkpoints=self.checkpoints,
            purger=self.purger,
            vector_upkeep=self.vector_upkeep,
            wake=lambda partition: self.backlog.wake(partition),
        )
        self.db.finish_erasure = self.eraser.finish
        self.expiry = Expiry(
            threads=self.threads, learner=self.learner, eraser=self.eraser, thread_ttl=thread_ttl, fact_ttl=fact_ttl
        )
        self.catalog = Catalog(threads=self.threads, expiry=self.expiry)
        self.summarizer = Summarizer(db=self.db, threads=self.threads, archive=self.archive, writer=self.writer)
        self.preparer = SummaryPreparer(
            db=self.db, threads=self.threads, leases=self.leases, summarizer=self.summarizer
        )

    def _build_backlog(self, workers: int, *, embeds_locally: bool) -> None:
        """Work that waits on a server runs side by side. Work for this machine's own processor would gain nothing."""
        width, expiry = max(workers, 1), self.expiry if self.expiry.is_on else None
        lanes = [
            Lane([job]) for job in (Resumption(self.threads), expiry, self.late_indexing, self.vector_upkeep) if job
        ]
        lanes.append(Lane([self.preparer, self.extraction], width))
        if embedding := self.recaller.job:
            lanes.append(Lane([embedding], 1 if embeds_locally else width))
        self.backlog = Backlog(
            lanes,
            self.leases,
            self.threads.user_of,
            runs=workers > 0,
            is_on_hold=self.threads.is_being_erased,
            reading=self.db.reading,
        )

    def _build_turns(self, keep_checkpoints: int, foreign: BaseCheckpointSaver[Any] | None) -> None:
        db, threads, archive, writer = self.db, self.threads, self.archive, self.writer
        reconciler = Reconciler(threads=threads, archive=archive, writer=writer)
        self.checkpointer = Checkpointer(
            db,
            keep_checkpoints,
            foreign,
            threads=threads,
            writer=writer,
            reconciler=reconciler,
            eraser=self.eraser,
            pending=self.pending,
            expiry=self.expiry,
        )
        intake = Intake(threads=threads, archive=archive, reconciler=reconciler, checkpoints=self.checkpoints)

        def hold_thread(user_id: str, thread_id: str, place: Place, *, is_nested: bool) -> HeldThread:
            return (NestedThread if is_nested else HeldThread)(
                user_id,
                thread_id,
                place,
                db=db,
                threads=threads,
                leases=self.leases,
                intake=intake,
                reconciler=reconciler,
                checkpoints=self.checkpoints,
                pending=self.pending,
                expiry=self.expiry,
                purger=self.purger,
            )

        self.new_turn = partial(
            Turn,
            hold_thread=hold_thread,
            summarizer=self.summarizer,
            preparer=self.preparer,
            finder=self.finder,
            learner=self.learner,
            models=self.models,
            backlog=self.backlog,
        )

    def _build_transfer(self) -> None:
        db, threads, archive, store, learner = self.db, self.threads, self.archive, self.store, self.learner
        expire, records = self.expiry.expire_user, LearnedRecords(threads=threads, archive=archive, learner=learner)
        self.exporter = Exporter(db=db, threads=threads, archive=archive, store=store, records=records, expire=expire)
        self.importer = Importer(
            db=db,
            threads=threads,
            archive=archive,
            leases=self.leases,
            writer=self.writer,
            late_indexing=self.late_indexing,
            merger=Merger(
                threads=threads,
                archive=archive,
                writer=self.writer,
                recaller=self.recaller,
                learner=learner,
                checkpoints=self.checkpoints,
            ),
            restorer=Restorer(
                db=db,
                threads=threads,
                archive=archive,
                store=store,
                learner=learner,
                records=records,
                recaller=self.recaller,
            ),
            expire=expire,
            wake=self.backlog.wake,
        )
