package settle;

import javax.sql.DataSource;
import org.springframework.batch.core.BatchStatus;
import org.springframework.batch.core.configuration.support.MapJobRegistry;
import org.springframework.batch.core.job.Job;
import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.job.parameters.JobParameters;
import org.springframework.batch.core.job.parameters.JobParametersBuilder;
import org.springframework.batch.core.launch.support.TaskExecutorJobOperator;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.repository.support.JdbcJobRepositoryFactoryBean;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;

/** Wires the job by hand: Boot or an application context would only add to the start-up time. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        // Nothing here needs java.util.logging, which is slow to start; failures are printed below.
        System.setProperty("org.apache.commons.logging.LogFactory", "org.apache.commons.logging.impl.LogFactoryImpl");
        System.setProperty("org.apache.commons.logging.Log", "org.apache.commons.logging.impl.NoOpLog");

        Settings settings = Settings.parse(arguments);
        DataSource database = settings.database().open(settings.repository());
        PlatformTransactionManager transactions = new DataSourceTransactionManager(database);
        JobRepository repository = repository(database, transactions);
        Steps steps = new Steps(settings, repository, transactions);
        Job job = switch (settings.work()) {
            case SETTLE -> new SettleJob(settings, steps).build();
            case JDBC, COPY -> new LoadJob(settings, steps, database).build();
            case ROWS, SKIP, TALLY -> new RowsJob(settings, steps).build();
            case EXPORT -> new ExportJob(settings, steps).build();
            case READ -> new ConvertJob(settings, steps, settings.format(), Format.CSV).build();
            case WRITE -> new ConvertJob(settings, steps, Format.CSV, settings.format()).build();
        };
        JobParameters parameters = new JobParametersBuilder()
                .addString("input", settings.input().toString())
                .toJobParameters();

        JobExecution execution = operator(repository).start(job, parameters);
        execution.getAllFailureExceptions().forEach(Throwable::printStackTrace);
        System.exit(execution.getStatus() == BatchStatus.COMPLETED ? 0 : 1);
    }

    private static JobRepository repository(DataSource database, PlatformTransactionManager transactions)
            throws Exception {
        JdbcJobRepositoryFactoryBean factory = new JdbcJobRepositoryFactoryBean();
        factory.setDataSource(database);
        factory.setTransactionManager(transactions);
        factory.afterPropertiesSet();
        return factory.getObject();
    }

    private static TaskExecutorJobOperator operator(JobRepository repository) throws Exception {
        TaskExecutorJobOperator operator = new TaskExecutorJobOperator();
        operator.setJobRepository(repository);
        operator.setJobRegistry(new MapJobRegistry());
        operator.afterPropertiesSet();
        return operator;
    }
}
