package settle;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.job.builder.SimpleJobBuilder;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.infrastructure.item.ExecutionContext;
import org.springframework.batch.infrastructure.item.ItemProcessor;
import org.springframework.batch.infrastructure.item.ItemReader;
import org.springframework.batch.infrastructure.item.ItemWriter;
import org.springframework.core.task.SyncTaskExecutor;
import org.springframework.core.task.TaskExecutor;
import org.springframework.core.task.support.TaskExecutorAdapter;
import org.springframework.transaction.PlatformTransactionManager;

/** Each partition gets a step of its own, because step-scoped beans need an application context and a proxy call. */
record Steps(Settings settings, JobRepository repository, PlatformTransactionManager transactions) {
    private static final String INDEX = "index";

    /** A job that runs {@code part} for each partition. */
    SimpleJobBuilder job(IntFunction<Step> part) {
        return new JobBuilder("settle", repository).start(settings.partitions() == 1 ? part.apply(0) : partitioned(part));
    }

    /** The same, and then the partitions' files are joined. */
    SimpleJobBuilder joined(IntFunction<Step> part) {
        if (settings.partitions() == 1) {
            return job(part);
        }
        Join join = new Join(output(0), IntStream.range(1, settings.partitions()).mapToObj(this::output).toList());
        return job(part).next(new StepBuilder("join", repository).tasklet(join, transactions).build());
    }

    Path output(int index) {
        return index == 0 ? settings.output() : Path.of(settings.output() + ".part-" + index);
    }

    private TaskExecutor executor() {
        return settings.threads() == 1
                ? new SyncTaskExecutor()
                : new TaskExecutorAdapter(Executors.newFixedThreadPool(settings.threads()));
    }

    private Step partitioned(IntFunction<Step> part) {
        Map<String, ExecutionContext> plan = new HashMap<>();
        for (int index = 0; index < settings.partitions(); index++) {
            plan.put("part-" + index, new ExecutionContext(Map.of(INDEX, index)));
        }
        Step worker = execution -> part.apply(execution.getExecutionContext().getInt(INDEX)).execute(execution);
        return new StepBuilder("parts", repository)
                .partitioner("part", size -> plan)
                .step(worker)
                .taskExecutor(executor())
                .build();
    }

    /** {@code processor} may be null. */
    @SuppressWarnings("removal") // The older loop is deprecated, but the peer gets whichever is faster.
    <I, O> Step chunks(String name, ItemReader<I> reader, ItemProcessor<I, O> processor, ItemWriter<O> writer) {
        StepBuilder step = new StepBuilder(name, repository);
        return switch (settings.step()) {
            case CHUNK -> {
                var chunks = step.<I, O>chunk(settings.chunk())
                        .transactionManager(transactions)
                        .reader(reader)
                        .processor(processor)
                        .writer(writer);
                boolean skips = settings.work() == Settings.Work.SKIP;
                yield (skips ? chunks.faultTolerant().skipPolicy((cause, count) -> true) : chunks).build();
            }
            case TASKLET -> step.<I, O>chunk(settings.chunk(), transactions)
                    .reader(reader)
                    .processor(processor)
                    .writer(writer)
                    .build();
        };
    }
}
