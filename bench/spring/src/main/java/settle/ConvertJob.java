package settle;

import java.io.IOException;
import java.util.List;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.step.Step;

/** From a file of payments to one in another format. */
record ConvertJob(Settings settings, Steps steps, Format from, Format to) {
    Job build() throws IOException {
        List<Slice> slices = Slice.cut(settings.input(), settings.partitions());
        return steps.joined(index -> convert(slices.get(index), index)).build();
    }

    private Step convert(Slice slice, int index) {
        String[] lead = {index == 0 ? to.before : to.between};
        CsvWriter<Payment> writer = new CsvWriter<>(steps.output(index), null, (payment, out) -> {
            Printers.print(to, payment, out.append(lead[0]));
            lead[0] = to.between;
        });
        if (index == settings.partitions() - 1) {
            writer.setFooterCallback(out -> out.write(to.after));
        }
        return steps.chunks("convert", Readers.of(from, slice), null, writer);
    }
}
