<?xml version="1.0" encoding="UTF-8"?>
<!-- The job of job.toml, as Jakarta Batch would have it. Relative paths start at this file. -->
<job id="settle" xmlns="https://jakarta.ee/xml/ns/jakartaee" version="2.0">
  <step id="settle">
    <chunk item-count="#{jobParameters['chunk']}?:1000;">
      <reader ref="csv">
        <properties>
          <property name="input" value="#{jobParameters['input']}?:payments.csv;"/>
        </properties>
      </reader>
      <processor ref="settle">
        <properties>
          <property name="fee-rate" value="0.015"/>
        </properties>
      </processor>
      <writer ref="csv">
        <properties>
          <property name="output" value="#{jobParameters['output']}?:settled.csv;"/>
        </properties>
      </writer>
    </chunk>
  </step>
</job>
