within FmuLoop;
package Functions "Transforms and limits, free of events"
end Functions;
