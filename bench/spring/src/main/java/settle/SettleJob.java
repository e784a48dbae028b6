package settle;

import java.io.IOException;
import java.util.List;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.builder.SimpleJobBuilder;
import org.springframework.batch.core.step.Step;

/** From a file of payments to one of settlements. */
record SettleJob(Settings settings, Steps steps) {
    Job build() throws IOException {
        List<Slice> slices = Slice.cut(settings.input(), settings.partitions());
        SimpleJobBuilder job = steps.joined(index -> settle("step-0", slices.get(index), index));
        for (int index = 1; index < settings.steps(); index++) {
            job.next(settle("step-" + index, slices.get(0), index));
        }
        return job.build();
    }

    private Step settle(String name, Slice slice, int output) {
        String header = slice.isFirst() ? Settlement.HEADER : null;
        CsvWriter<Settlement> writer = new CsvWriter<>(steps.output(output), header, Settlement::print);
        return steps.chunks(name, new PaymentReader(slice), new Settler(), writer);
    }
}
