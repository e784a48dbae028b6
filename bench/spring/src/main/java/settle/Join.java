package settle;

import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.List;
import org.springframework.batch.core.scope.context.ChunkContext;
import org.springframework.batch.core.step.StepContribution;
import org.springframework.batch.core.step.tasklet.Tasklet;
import org.springframework.batch.infrastructure.item.ExecutionContext;
import org.springframework.batch.infrastructure.repeat.RepeatStatus;

/** Appends the later partitions' files to the output, which the first partition wrote in place. */
record Join(Path output, List<Path> parts) implements Tasklet {
    private static final String LENGTH = "length";

    @Override
    public RepeatStatus execute(StepContribution contribution, ChunkContext chunk) throws IOException {
        ExecutionContext state = contribution.getStepExecution().getExecutionContext();
        try (FileChannel joined = FileChannel.open(output, WRITE)) {
            // The length is committed before anything is appended, so a restart appends at the same place.
            if (!state.containsKey(LENGTH)) {
                state.putLong(LENGTH, joined.size());
                return RepeatStatus.CONTINUABLE;
            }
            joined.position(state.getLong(LENGTH));
            for (Path part : parts) {
                try (FileChannel source = FileChannel.open(part)) {
                    for (long at = 0, size = source.size(); at < size; ) {
                        at += source.transferTo(at, size - at, joined);
                    }
                }
            }
            joined.force(false);
        }
        return RepeatStatus.FINISHED;
    }
}
