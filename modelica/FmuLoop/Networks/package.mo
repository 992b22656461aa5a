within FmuLoop;
package Networks "Filters, lines, loads and the grid"
end Networks;
